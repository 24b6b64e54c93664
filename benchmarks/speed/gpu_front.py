"""The front: 30 runs of 90 individuals for 50 generations, from host to host, in median seconds"""

from functools import partial

import numpy as np

from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_front_steps
from ecsago_islands.linking.front.groupings import greedy_merging
from ecsago_islands.linking.front.parts import make_parts
from ecsago_islands.linking.front.search import RUNS, search_groupings
from ecsago_islands.mixture.model import NearestModel
from ecsago_islands.parallel.hosts import Hosts

from .timing import median_seconds, row

PROTOTYPES, INDIVIDUALS = (16, 256, 512, 1024), (180, 4096)


def random_model(count):
    """Each prototype is a cluster of its own. Returns the model, and each one's rows."""
    rng, ones = np.random.default_rng(0), np.ones(count)
    centers = 100 * rng.random((count, 3), np.float32)
    return NearestModel(centers, ones, ones, np.arange(count)), rng.integers(1, 100, count)


def prepared(model, owned):
    parts = make_parts(model, owned, 1)[0]
    return parts, greedy_merging(parts)


def sort(objectives, steps):
    front, crowding = steps.sort_fronts(steps.put(objectives))
    return steps.get(steps.best_first(front, crowding, front.shape[1]))


def on_both_backends(work, device):
    with open_front_steps(device) as gpu, open_front_steps(Device("cpu")) as cpu:
        ours, found = median_seconds(partial(work, gpu), 9)
        theirs, expected = median_seconds(partial(work, cpu), 1)
    assert np.array_equal(found, expected)
    return f"{ours:.4f}", f"{theirs:.4f}", f"{theirs / ours:.1f}"


def measure(bench):
    row("Prototypes", "Distances and greedy merging", "Search, GPU", "On one core", "Gain")
    for count in PROTOTYPES:
        seconds, task = median_seconds(partial(prepared, *random_model(count)), 3)
        search = partial(search_groupings, *task, 0, Hosts(RUNS))
        row(count, f"{seconds:.4f}", *on_both_backends(search, bench.device))
    row("Individuals in each run", "One sort, GPU", "On one core", "Gain")
    for size in INDIVIDUALS:
        objectives = np.random.default_rng(0).random((RUNS, size, 2))
        row(size, *on_both_backends(partial(sort, objectives), bench.device))
