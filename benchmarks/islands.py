"""What evolution and migration add: rare clusters found, out of 40 planted in 2 million rows.

Small populations show it. At the default size nearly all are found.
"""

import argparse

import numpy as np

from ecsago_islands import ECSAGO

from .data import clusters_found, planted

SHAPE = (2_000_000, 16, 40, 0.1, 10, 1000)
ISLANDS = (1, 4, 16)
GENERATIONS = 30


def settings(size):
    """Each line's name, and its settings for a count of islands."""
    for name, total in ((f"{size} each", False), (f"{size * ISLANDS[-1]} in all", True)):
        for way, more in {
            "no evolution": {"generations": 0},
            "isolated": {"migrants": 0},
            "ring": {},
            "all-to-all": {"topology": "all"},
        }.items():
            yield (
                f"{name} | {way}",
                [
                    {"islands": n, "population": size * (ISLANDS[-1] // n if total else 1), **more}
                    for n in ISLANDS
                ],
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--size", type=int, default=16, help="the smallest island")
    options = parser.parse_args()
    sets = [planted(*SHAPE, seed) for seed in range(options.seeds)]

    def mean_found(**more):
        more = {"backend": options.backend, "generations": GENERATIONS, **more}
        fits = ((y, ECSAGO(random_state=s, **more).fit(X)) for s, (X, y) in enumerate(sets))
        return f"{np.mean([clusters_found(y, fit.labels_) for y, fit in fits]):.1f}"

    print("| Individuals | Search |", " | ".join(f"{n} islands" for n in ISLANDS), "|")
    for name, generations in (("no evolution", 0), ("defaults", None)):
        found = (mean_found(islands=n, generations=generations) for n in ISLANDS)
        print(f"| the default number | {name} |", " | ".join(found), "|")
    for name, line in settings(options.size):
        print(f"| {name} |", " | ".join(mean_found(**cell) for cell in line), "|", flush=True)


if __name__ == "__main__":
    main()
