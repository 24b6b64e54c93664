"""Spreads the NSGA-II runs over the ranks. What is found does not depend on their number."""

import numpy as np
from numpy import ndarray

from ...backends.front_steps import FrontSteps, front_steps
from ...backends.passes import Device
from ...config import Config
from ...mixture.model import Model
from ...parallel import wire
from ...parallel.communicator import Communicator
from ...search.generators import Purpose, stream
from ...search.topology import hosted_islands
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


def find_front(
    numbered: tuple[Model, ndarray] | None,
    least_size: int,
    config: Config,
    device: Device,
    comm: Communicator,
) -> Front | None:
    """All ranks call this. Rank 0 gives the model and its prototypes' rows, and gets the front."""
    assert config.seed is not None
    task = None
    if numbered:
        parts, part = make_parts(*numbered, least_size)
        task = [*vars(parts).values(), greedy_merging(parts)]
    *fields, greedy = wire.decode(comm.broadcast(wire.encode(task)))
    parts = Parts(*fields)
    with comm.first(RUNS) as crew, front_steps(device) as steps:
        found = search_groupings(parts, greedy, config.seed, crew, steps) if crew else greedy
    return make_front(found, parts, part, numbered[1]) if numbered else None


def search_groupings(
    parts: Parts, greedy: ndarray, seed: int, comm: Communicator, steps: FrontSteps
) -> ndarray:
    """The best grouping found for each count, on every rank. None is worse than `greedy`'s."""
    rngs = [stream(seed, i, 0, Purpose.FRONT) for i in hosted_islands(RUNS, comm.rank, comm.size)]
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

        offered = comm.concatenate(steps.get(_best_by_count(runs, steps).genes))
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
