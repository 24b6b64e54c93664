"""Evolves a rank's islands in one batch, and trades prototypes with the other ranks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..config import Config
from ..evolution.haea import next_generation
from ..evolution.population import Population, join, unpack
from ..evolution.streams import Purpose, Streams, stream
from ..presets.protocol import Preset
from .communicator import Communicator
from .migration import admit
from .topology import hosted_islands, senders
from .transport import arrivals, depart

FLIGHT_TIME = 2  # generations that migrants travel for, while evolution goes on
MIGRATION_FIELDS = ("generation", "source", "target", "sent", "accepted")


@dataclass(frozen=True)
class Search:
    """How some islands ended, and how they got there."""

    islands: list[Population]
    history: ndarray  # (islands, generations + 1, best and mean fitness, then the mean rates)
    migrations: ndarray  # (deliveries, MIGRATION_FIELDS) int64


def search(
    preset: Preset, config: Config, comm: Communicator, progress: Callable[[int, int], None]
) -> Search | None:
    """Evolve all islands. Rank 0 gets them in order. `config` has its seed and islands."""
    with comm.first(config.islands or 1) as crew:
        return _gather(_evolve(preset, config, crew, progress), crew) if crew else None


def _evolve(
    preset: Preset, config: Config, comm: Communicator, progress: Callable[[int, int], None]
) -> Search:
    assert config.islands is not None and config.seed is not None
    seed, mine = config.seed, hosted_islands(config.islands, comm.rank, comm.size)
    last = preset.generations if config.generations is None else config.generations
    seats = preset.migrants if config.migrants is None else config.migrants
    operators, renewal = list(preset.operators.values()), preset.renewal
    flight_time = min(FLIGHT_TIME, config.migration_interval)

    islands = preset.start(Streams(seed, mine, 0, preset.population)).split(len(mine))
    history = [_statistics(islands)]
    migrations: list[tuple[int, ...]] = []
    peaks: list[int] = []
    heard = [island[:0] for island in islands]
    flight, landing, generation = None, 0, 0
    while generation < max(last, landing):
        generation += 1
        streams = Streams(seed, mine, generation, preset.population)
        islands = next_generation(join(islands), operators, preset.score, streams).split(len(mine))

        if flight and generation == landing:
            arrived = arrivals(flight)
            for place, target in enumerate(mine):
                parties = {source: arrived[source] for source in flight.senders[target]}
                islands[place], deliveries = _land(islands[place], parties, preset)
                migrations += [(generation, source, target, *rest) for source, *rest in deliveries]
                if renewal:
                    heard[place] = renewal.remember(join([heard[place], *parties.values()]))
            flight = None
        elif flight:
            flight.transfer.poll()

        if renewal and renewal.due(generation, last):
            surveys = list(map(renewal.survey, islands, heard))
            if config.generations is None:
                peaks.append(sum(comm.share(sum(survey.peaks for survey in surveys))))
            if renewal.exhausted(peaks):
                last = generation
            else:
                rngs = [stream(seed, island, generation, Purpose.RENEWAL) for island in mine]
                islands = list(map(renewal.renew, surveys, rngs))

        leaving = generation % config.migration_interval == 0 and generation + flight_time <= last
        if leaving and seats and config.islands > 1:
            routes = senders(config.topology, config.islands, seed, generation)
            flight = depart([preset.emigrants(i, seats) for i in islands], seats, routes, comm)
            landing = generation + flight_time

        history.append(_statistics(islands))
        progress(generation, max(last, landing))

    records = np.array(migrations, np.int64).reshape(-1, len(MIGRATION_FIELDS))
    return Search(islands, np.stack(history, axis=1), records)


def _gather(mine: Search, comm: Communicator) -> Search | None:
    packed = np.stack([island.pack() for island in mine.islands])
    parts = [comm.gather(array) for array in (packed, mine.history, mine.migrations)]
    if comm.rank:
        return None
    packed, history, migrations = map(np.concatenate, parts)
    columns = mine.islands[0].centers.shape[1]
    by_generation = np.argsort(migrations[:, 0], kind="stable")
    return Search([unpack(i, columns) for i in packed], history, migrations[by_generation])


def _land(
    island: Population, parties: dict[int, Population], preset: Preset
) -> tuple[Population, list[tuple[int, int, int]]]:
    """The island after immigration, and each party's source, size and accepted members."""
    island, accepted = admit(island, join(list(parties.values())), preset.niche_factor)
    shares = np.split(accepted, np.cumsum([len(party) for party in parties.values()])[:-1])
    return island, [(s, len(t), int(t.sum())) for s, t in zip(parties, shares, strict=True)]


def _statistics(islands: list[Population]) -> ndarray:
    return np.array([[i.fitness.max(), i.fitness.mean(), *i.rates.mean(axis=0)] for i in islands])
