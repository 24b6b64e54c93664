"""The two schemes at equal evaluations and at equal time, on 40 clusters in 2 million rows.

Both breed one child per individual in a generation, so equal generations are equal evaluations.
"""

import argparse

import numpy as np

from ecsago_islands import ECSAGO

from .data import clusters_found, planted
from .islands import GENERATIONS, SHAPE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--populations", type=int, nargs="+", default=(64, 128, 1024))
    options = parser.parse_args()
    sets = [planted(*SHAPE, seed) for seed in range(options.seeds)]

    def measure(**settings):
        """The mean count of clusters found, and the median seconds of the search."""
        found, seconds = [], []
        for seed, (X, y) in enumerate(sets):
            fit = ECSAGO(backend=options.backend, random_state=seed, **settings).fit(X)
            found.append(clusters_found(y, fit.labels_))
            seconds.append(fit._result.timings["evolve"].sum())
        return np.mean(found), np.median(seconds)

    measure(scheme="steady-state", generations=5)  # compiles
    print("| Individuals | Generational | Steady-state | Steady-state, at equal time |")
    for population in options.populations:
        usual = measure(population=population, generations=GENERATIONS)
        steady = {"population": population, "scheme": "steady-state"}
        equal = measure(generations=GENERATIONS, **steady)
        timed = measure(generations=round(GENERATIONS * usual[1] / equal[1]), **steady)
        cells = (f"{found:.1f} in {seconds:.2f} s" for found, seconds in (usual, equal, timed))
        print(f"| {population:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
