"""The front's steps on one core, as `front_steps` defines them."""

import numpy as np
from numpy import ndarray

from ...utils.jit import kernel


def put(values: ndarray) -> ndarray:
    return values.copy()


def get(values: ndarray) -> ndarray:
    return values


def join(first: ndarray, second: ndarray) -> ndarray:
    return np.concatenate([first, second], axis=1)


def take(values: ndarray, members: ndarray) -> ndarray:
    return values.reshape(-1, values.shape[-1]).take(members, axis=0)


def sort_fronts(objectives: ndarray) -> tuple[ndarray, ndarray]:
    return _fronts(objectives, np.lexsort((objectives[..., 1], objectives[..., 0])))


@kernel
def _fronts(objectives: ndarray, order: ndarray) -> tuple[ndarray, ndarray]:
    runs, size = objectives.shape[:2]
    front, crowding = np.empty((runs, size), np.int64), np.full((runs, size), np.inf)
    before, after, first, last = np.empty((4, size), np.int64)
    ceilings = np.empty(size)  # the second objective of each front's last member
    for run in range(runs):
        x, y, fronts = objectives[run, :, 0], objectives[run, :, 1], 0
        # Taken by rising x, an individual is dominated by a front if it is by its last member.
        for i in order[run]:
            own, above = 0, fronts
            while own < above:
                middle = (own + above) // 2
                own, above = (middle + 1, above) if ceilings[middle] <= y[i] else (own, middle)
            front[run, i] = own
            before[i] = after[i] = -1
            if own == fronts:
                first[own], fronts = i, fronts + 1
            else:
                before[i], after[last[own]] = last[own], i
            last[own], ceilings[own] = i, y[i]
        for i in range(size):
            low, high, start, end = before[i], after[i], first[front[run, i]], last[front[run, i]]
            if low >= 0 and high >= 0:
                crowding[run, i] = (x[high] - x[low]) / (x[end] - x[start])
                crowding[run, i] += (y[low] - y[high]) / (y[start] - y[end])
    return front, crowding


def best_first(front: ndarray, crowding: ndarray, count: int) -> ndarray:
    runs, size = front.shape
    return np.lexsort((-crowding, front))[:, :count] + size * np.arange(runs)[:, None]


@kernel
def score_groupings(groupings: ndarray, edges: ndarray, volume: ndarray) -> ndarray:
    parts = len(volume)
    objectives = np.zeros((len(groupings), 2))
    starts, members = np.empty(parts + 2, np.int64), np.empty(parts, np.int64)
    for index, names in enumerate(groupings):
        starts[:] = 0
        for name in names:
            starts[name] += 1
        for name in range(parts + 1):
            starts[name + 1] += starts[name]
        for part in range(parts - 1, -1, -1):
            starts[names[part]] -= 1
            members[starts[names[part]]] = part
        for part in range(parts):
            start, stop = starts[names[part]], starts[names[part] + 1]
            names[part] = members[start]
            if members[start] == part:
                inside = weight = 0.0
                for i in range(start, stop):
                    line, others = edges[members[i]], 0.0
                    for j in range(start, i):
                        others += line[members[j]]
                    inside += 2 * others + line[members[i]]
                    weight += volume[members[i]]
                objectives[index, 0] += inside
                objectives[index, 1] += weight * weight
        objectives[index, 0] = 1 - objectives[index, 0]
    return objectives
