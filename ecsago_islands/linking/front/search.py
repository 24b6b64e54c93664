"""Spreads the NSGA-II runs over the ranks. What is found does not depend on their number."""

import numpy as np
from numpy import ndarray

from ...backends.factory import open_front_steps
from ...backends.front_steps import FrontSteps
from ...mixture.model import Model
from ...parallel.hosts import Hosts
from ...parallel.job import Job
from ...search.generators import Purpose, generator
from .groupings import (
    BREEDING_DRAWS,
    breeder,
    choose_changes,
    greedy_merging,
    neighbourhoods,
    scorer,
)
from .levels import Front, make_front
from .nsga import TOURNAMENT_DRAWS, Runs, evolve, survivors
from .parts import Parts, make_parts

RUNS, INDIVIDUALS, GENERATIONS = 30, 90, 50
EXCHANGE_INTERVAL = 5


def find_front(model: Model, owned: ndarray, min_size: int, job: Job) -> Front | None:
    """The front, if the job asks for one. `owned` counts each prototype's rows."""
    if not job.config.front:
        return None
    assert job.config.seed is not None
    parts, part = job.on_root(lambda: make_parts(model, owned, min_size))
    groupings = job.on_root(lambda: greedy_merging(parts))
    with job.hosting(RUNS) as hosts, open_front_steps(job.device) as steps:
        if hosts:
            groupings = search_groupings(parts, groupings, job.config.seed, hosts, steps)
    return job.on_root(lambda: make_front(groupings, parts, part, owned))


def search_groupings(
    parts: Parts, greedy: ndarray, seed: int, hosts: Hosts, steps: FrontSteps
) -> ndarray:
    """The best grouping found for each count, on every rank. None is worse than `greedy`'s."""
    rngs = [generator(seed, i, 0, Purpose.FRONT) for i in hosts.mine]
    score, (apart, neighbours) = scorer(parts, steps), neighbourhoods(parts)
    breed = breeder(score, apart, steps)

    def dealt(pool: Runs, size: int) -> Runs:
        return pool.picked(steps, steps.put(_levels(rngs, len(pool.genes), size)))

    best = score(steps.put(greedy))
    runs = survivors(steps, INDIVIDUALS, dealt(best, INDIVIDUALS))
    for _ in range(GENERATIONS // EXCHANGE_INTERVAL):
        shape = EXCHANGE_INTERVAL, INDIVIDUALS, TOURNAMENT_DRAWS + BREEDING_DRAWS
        draws = np.stack([rng.random(shape) for rng in rngs], axis=1)
        changes = choose_changes(draws[..., TOURNAMENT_DRAWS:], neighbours)
        runs = evolve(steps, runs, breed, draws[..., :TOURNAMENT_DRAWS], changes)

        offered = hosts.concatenate(steps.get(_best_by_count(runs, steps).genes))
        pool = steps.join(best.genes[None], steps.put(offered[None]))
        best = _best_by_count(score(pool), steps)
        runs = survivors(steps, INDIVIDUALS, runs, dealt(best, INDIVIDUALS // 3))
    return steps.get(best.genes)


def _levels(rngs: list[np.random.Generator], count: int, size: int) -> ndarray:
    """For each run, `size` levels out of `count`. Coarse ones are likelier."""
    draws = (np.arange(size) + np.array([rng.random(size) for rng in rngs])) / size
    return np.minimum((count + 1) ** draws, count).astype(np.int64) - 1


def _best_by_count(runs: Runs, steps: FrontSteps) -> Runs:
    """One list for all runs, by rising count. The first wins a tie."""
    counts, misfits = steps.get(runs.objectives).reshape(-1, 2).T
    counts, least = counts.astype(np.int16), np.full(runs.genes.shape[-1] + 1, np.inf)
    np.minimum.at(least, counts, misfits)
    tied = np.flatnonzero(misfits == least[counts])
    return runs.picked(steps, steps.put(tied[np.unique(counts[tied], return_index=True)[1]]))
