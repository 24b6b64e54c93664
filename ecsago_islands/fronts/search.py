"""Spreads the NSGA-II runs over the ranks. What is found does not depend on their number."""

import numpy as np
from numpy import ndarray

from ..backends.front_steps import FrontSteps, front_steps
from ..backends.protocol import Device
from ..config import Config
from ..evolution.streams import Purpose, stream
from ..islands import wire
from ..islands.topology import hosted_islands
from ..niches.model import Model
from ..ranks.communicator import Communicator
from .groupings import BREEDING_DRAWS, breeder, greedy_merging, scorer
from .levels import Front, make_front
from .nsga import TOURNAMENT_DRAWS, Runs, next_generation, survivors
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
    score, breed = scorer(parts, steps), breeder(parts, steps)

    def dealt(pool: Runs, size: int) -> Runs:
        return pool.picked(steps.put(_levels(rngs, len(pool.genes), size)))

    best = score(steps.put(greedy))
    runs = survivors(steps, INDIVIDUALS, dealt(best, INDIVIDUALS))
    for generation in range(1, GENERATIONS + 1):
        shape = INDIVIDUALS, TOURNAMENT_DRAWS + BREEDING_DRAWS
        runs = next_generation(steps, runs, breed, np.array([rng.random(shape) for rng in rngs]))
        if generation % EXCHANGE_INTERVAL == 0:
            offered = comm.concatenate(steps.get(_best_by_count(runs, steps).genes))
            pool = np.concatenate([best.genes, steps.put(offered)])
            best = _best_by_count(score(pool), steps)
            runs = survivors(steps, INDIVIDUALS, runs, dealt(best, INDIVIDUALS // 3))
    return steps.get(best.genes)


def _levels(rngs: list[np.random.Generator], count: int, size: int) -> ndarray:
    """For each run, `size` levels out of `count`. Coarse ones are likelier."""
    draws = np.array([(np.arange(size) + rng.random(size)) / size for rng in rngs])
    return np.minimum((count + 1) ** draws, count).astype(np.int64) - 1


def _best_by_count(runs: Runs, steps: FrontSteps) -> Runs:
    """One list for all runs, by rising count. The first wins a tie."""
    objectives = steps.get(runs.objectives).reshape(-1, 2)
    order = np.lexsort((objectives[:, 1], objectives[:, 0]))
    best = order[np.unique(objectives[order, 0], return_index=True)[1]]
    return runs.picked(steps.put(best))
