"""The front's NSGA-II search and its sorting, from host to host, in median seconds"""

from functools import partial

import numpy as np

from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_front_steps
from ecsago_islands.tree.front.search import search_cuts
from ecsago_islands.tree.nodes import tree_of

from .timing import median_seconds, row

PARTS, INDIVIDUALS, SORTED_RUNS = (16, 256), (180, 4096), 30


def search(parts, steps):
    rng = np.random.default_rng(0)
    points = rng.random((parts, 3))
    d2 = np.square(points[:, None] - points).sum(axis=2)
    parent = tree_of(rng.permutation(np.arange(parts - 1)[:, None] + [0, 1]))[0]
    return search_cuts(np.exp(-20 * d2), parent, 1, rng, steps)[0]


def sort(objectives, steps):
    front, crowding = steps.sort_fronts(steps.put(objectives))
    return steps.get(steps.best_first(front, crowding, front.shape[1]))


def on_both_backends(work, device):
    with open_front_steps(device) as gpu, open_front_steps(Device("cpu")) as cpu:
        ours, found = median_seconds(partial(work, gpu), 9)
        theirs, expected = median_seconds(partial(work, cpu), 3)
    assert np.array_equal(found, expected)
    return f"{ours:.4f}", f"{theirs:.4f}"


def measure(bench):
    row("Work", "GPU", "One core")
    for parts in PARTS:
        row(f"Search over {parts} parts", *on_both_backends(partial(search, parts), bench.device))
    for size in INDIVIDUALS:
        objectives = np.random.default_rng(0).random((SORTED_RUNS, size, 2))
        row(f"Sorting runs of {size}", *on_both_backends(partial(sort, objectives), bench.device))
