"""Evolves a rank's islands in one batch, and trades prototypes with the other ranks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..config import Config
from ..evolution.haea import next_generation
from ..evolution.population import Population, join, unpack
from ..evolution.streams import Streams
from ..presets.protocol import Preset
from .communicator import Communicator
from .migration import admit, choose_emigrants
from .topology import hosted_islands, senders
from .transport import Flight, arrivals, depart

FLIGHT_TIME = 2  # generations that migrants travel for, while evolution goes on
MIGRATION_FIELDS = ("generation", "source", "target", "sent", "accepted")


@dataclass(frozen=True)
class Search:
    """How some islands ended, and how they got there."""

    islands: list[Population]
    history: ndarray  # (islands, generations + 1, best and mean fitness, then the mean rates)
    migrations: ndarray  # (deliveries, MIGRATION_FIELDS) int64


def evolve(
    preset: Preset, config: Config, comm: Communicator, progress: Callable[[int, int], None]
) -> Search | None:
    """Run this rank's islands, if it has any. `config` has its seed and islands filled in."""
    assert config.islands is not None and config.seed is not None
    mine = hosted_islands(config.islands, comm.rank, comm.size)
    if not mine:
        return None
    operators = list(preset.operators.values())
    interval = config.migration_interval
    migrating = config.islands > 1 and config.migrants > 0

    population = preset.start(Streams(config.seed, mine, 0, preset.population))
    history = [_statistics(population.split(len(mine)))]
    migrations: list[tuple[int, ...]] = []
    flight, landing = None, 0
    for generation in range(1, preset.generations + 1):
        streams = Streams(config.seed, mine, generation, preset.population)
        islands = next_generation(population, operators, preset.score, streams).split(len(mine))

        if flight and generation == landing:
            islands, deliveries = _land(flight, dict(zip(mine, islands, strict=True)), preset)
            migrations += [(generation, *delivery) for delivery in deliveries]
            flight = None
        elif flight:
            flight.transfer.poll()
        if migrating and generation % interval == 0:
            landing = generation + min(FLIGHT_TIME, interval)
            if landing <= preset.generations:
                routes = senders(config.topology, config.islands, config.seed, generation)
                leaving = [
                    choose_emigrants(i, config.migrants, preset.niche_factor) for i in islands
                ]
                flight = depart(leaving, config.migrants, routes, comm)

        population = join(islands)
        history.append(_statistics(islands))
        progress(generation, preset.generations)

    records = np.array(migrations, np.int64).reshape(-1, len(MIGRATION_FIELDS))
    return Search(population.split(len(mine)), np.stack(history, axis=1), records)


def gather(search: Search | None, comm: Communicator) -> Search | None:
    """All ranks' islands in order, on rank 0."""

    def from_all(array: ndarray) -> list[ndarray]:
        return [part for part in comm.gather(array) if part.ndim > 1]

    mine = [np.empty(0)] * 3
    if search:
        mine = [np.stack([i.pack() for i in search.islands]), search.history, search.migrations]
    parts = [from_all(array) for array in mine]
    if comm.rank or not search:
        return None
    packed, history, migrations = map(np.concatenate, parts)
    columns = search.islands[0].centers.shape[1]
    by_generation = np.argsort(migrations[:, 0], kind="stable")
    return Search([unpack(i, columns) for i in packed], history, migrations[by_generation])


def _land(
    flight: Flight, islands: dict[int, Population], preset: Preset
) -> tuple[list[Population], list[tuple[int, int, int, int]]]:
    """The islands after immigration, and each delivery's source, target, sent and accepted."""
    arrived = arrivals(flight)
    settled, deliveries = [], []
    for target, island in islands.items():
        parties = [arrived[source] for source in flight.senders[target]]
        island, accepted = admit(island, join(parties), preset.niche_factor)
        settled.append(island)
        ends = np.cumsum([len(party) for party in parties])
        for source, taken in zip(flight.senders[target], np.split(accepted, ends), strict=False):
            deliveries.append((source, target, len(taken), int(taken.sum())))
    return settled, deliveries


def _statistics(islands: list[Population]) -> ndarray:
    return np.array([[i.fitness.max(), i.fitness.mean(), *i.rates.mean(axis=0)] for i in islands])
