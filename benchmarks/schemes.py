"""The two schemes at equal evaluations and at equal time, on 40 clusters in 2 million rows.

Both breed one child per individual in a generation, so equal generations are equal evaluations.
"""

import argparse
from unittest import mock

import numpy as np

from ecsago_islands import ECSAGO
from ecsago_islands.ranks import placement

from .data import clusters_found, planted
from .islands import GENERATIONS, SHAPE

STREAMS = (1, 2, 4, 8)
LOADS = (  # of the rows that an island scores on, auto has a sample and thesis all
    {"preset": "auto", "population": 1024},
    {"preset": "auto", "population": 1024, "islands": 4},
    {"preset": "thesis", "population": 1024},
)


def measure(sets, **settings):
    """The clusters found in each set, and the median seconds of the search."""
    found, seconds = [], []
    for seed, (X, y) in enumerate(sets):
        fit = ECSAGO(random_state=seed, **settings).fit(X)
        found.append(clusters_found(y, fit.labels_))
        seconds.append(fit._result.timings["evolve"].sum())
    return found, np.median(seconds)


def compare_schemes(sets, populations, backend):
    print("| Individuals | Generational | Steady-state | Steady-state, at equal time |")
    for population in populations:
        shared = {"population": population, "backend": backend}
        usual = measure(sets, scheme="generational", generations=GENERATIONS, **shared)
        equal = measure(sets, scheme="steady-state", generations=GENERATIONS, **shared)
        fitting = round(GENERATIONS * usual[1] / equal[1])
        timed = measure(sets, scheme="steady-state", generations=fitting, **shared)
        cells = (
            f"{np.mean(found):.1f} ± {np.std(found, ddof=1) / len(found) ** 0.5:.1f} in {s:.3f} s"
            for found, s in (usual, equal, timed)
        )
        print(f"| {population:,} |", " | ".join(cells), "|", flush=True)


def compare_streams(sets):
    print("| Steady-state search |", " | ".join(f"{count} streams" for count in STREAMS), "|")
    for load in LOADS:
        cells = []
        for count in STREAMS:
            with mock.patch.object(placement, "FAMILY_STREAMS", count):
                steady = {"scheme": "steady-state", "backend": "cuda", "generations": GENERATIONS}
                cells.append(f"{measure(sets, **steady, **load)[1]:.3f} s")
        print(f"| {load} |", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--seeds", type=int, default=10, help="at least 2")
    parser.add_argument("--populations", type=int, nargs="*", default=(64, 128, 1024))
    options = parser.parse_args()
    sets = [planted(*SHAPE, seed) for seed in range(options.seeds)]

    measure(sets[:1], scheme="steady-state", generations=5, backend=options.backend)  # compiles
    compare_schemes(sets, options.populations, options.backend)
    if options.backend == "cuda":
        compare_streams(sets[:3])


if __name__ == "__main__":
    main()
