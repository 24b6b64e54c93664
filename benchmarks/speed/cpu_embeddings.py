"""The embeddings group on the CPU, beside EVoC on the same cores: median seconds"""

from functools import partial
from importlib.util import find_spec

import numpy as np

from ..data import labelled_sets
from .timing import fit_seconds, median_seconds, row

REPEATS = 3


def measure(bench):
    if not bench.options.data or not find_spec("evoc"):
        print("Left out: it needs --data, and pip install evoc")
        return
    from evoc import EVoC

    row("Set", "Ours", "EVoC", "Ratio")
    total = np.zeros(2)
    for name, X, _ in labelled_sets(bench.options.data, "embeddings"):
        ours = fit_seconds(X, REPEATS, backend="cpu")[0]
        theirs = median_seconds(partial(EVoC().fit_predict, X), REPEATS)[0]
        total += ours, theirs
        row(name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")
    row("All", *(f"{figure:.2f}" for figure in (*total, total[0] / total[1])))
