"""The two schemes at equal evaluations and at equal time, on 40 clusters in 2 million rows.

Both breed one child per individual in a generation, so equal generations are equal evaluations.
"""

import argparse
from unittest import mock

import numpy as np
from scipy.stats import sem

from ecsago_islands import ECSAGO
from ecsago_islands.parallel import devices

from .data import clusters_found, planted
from .islands import GENERATIONS, SHAPE
from .speed.timing import row

STREAMS = (1, devices.FAMILY_STREAMS)
LOADS = (("auto", 1024), ("auto", 4096), ("thesis", 1024), ("thesis", 4096))


def measure(sets, *rivals):
    """The clusters found and the seconds of the search, as (2, rivals, sets).

    The rivals take turns on each set, so that a drift in the machine's speed falls on all alike.
    """

    def once(X, y, seed, streams=devices.FAMILY_STREAMS, **settings):
        with mock.patch.object(devices, "FAMILY_STREAMS", streams):
            fit = ECSAGO(random_state=seed, **settings).fit(X)
        return clusters_found(y, fit.labels_), fit._result.timings["evolve"].sum()

    return np.array(
        [[once(*rows, i, **rival) for rival in rivals] for i, rows in enumerate(sets)]
    ).T


def compare_schemes(sets, populations, backend):
    row("Individuals", "Generational", "Steady-state", "At equal time", "Its generations")
    for population in populations:
        shared = {"population": population, "backend": backend, "generations": GENERATIONS}
        usual, steady = ({**shared, "scheme": name} for name in ("generational", "steady-state"))
        seconds = np.median(measure(sets, usual, steady)[1], axis=1)
        fitting = round(GENERATIONS * seconds[0] / seconds[1])
        results = measure(sets, usual, steady, {**steady, "generations": fitting})
        cells = (
            f"{found.mean():.1f} ± {sem(found):.1f} in {np.median(seconds):.3f} s"
            for found, seconds in zip(*results, strict=True)
        )
        row(f"{population:,}", *cells, fitting)


def compare_streams(sets):
    row("Steady-state", "Individuals", *(f"{count} streams" for count in STREAMS))
    steady = {"scheme": "steady-state", "backend": "cuda", "generations": GENERATIONS}
    for preset, size in LOADS:
        rivals = ({**steady, "preset": preset, "population": size, "streams": n} for n in STREAMS)
        seconds = np.median(measure(sets, *rivals)[1], axis=1)
        row(preset, f"{size:,}", *(f"{value:.3f} s" for value in seconds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--seeds", type=int, default=10, help="at least 2")
    parser.add_argument("--populations", type=int, nargs="*", default=(64, 128, 1024))
    options = parser.parse_args()
    sets = [planted(*SHAPE, seed) for seed in range(options.seeds)]

    measure(sets[:1], {"scheme": "steady-state", "backend": options.backend})  # compiles
    compare_schemes(sets, options.populations, options.backend)
    if options.backend == "cuda":
        compare_streams(sets[:7])


if __name__ == "__main__":
    main()
