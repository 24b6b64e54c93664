"""Evolves a rank's islands in one batch, and trades prototypes with the other ranks."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from ..config import Config
from ..parallel import wire
from ..parallel.communicator import Communicator
from .generators import Purpose, Streams, stream
from .haea import next_generation
from .migration import admit
from .population import Population, join
from .rules import Preset
from .state import Search, joined
from .steady_state import next_families
from .topology import hosted_islands, senders
from .transport import Flight, arrivals, depart

SCHEMES = {"generational": next_generation, "steady-state": next_families}
FLIGHT_TIME = 2  # generations that migrants travel for, while evolution goes on

# Sees a rank's state before each generation and after the last. If it returns True, which it must
# then do on every rank of the communicator, the search ends there.
Watch = Callable[[Search, Communicator], bool]


def search(
    preset: Preset, config: Config, comm: Communicator, watch: Watch, start: Search | None = None
) -> Search | None:
    """Evolve all islands, afresh or from `start`. Rank 0 gets them in order."""
    with comm.first(config.islands or 1) as crew:
        if crew is None:
            return None
        host = _Host(preset, config, crew)
        state = start.part(host.mine) if start else host.begin()
        flight = host.send(state) if state.generation < state.landing else None
        while not watch(state, crew) and state.generation < state.end:
            flight = host.advance(state, flight)
        if flight:
            flight.transfer.wait()
        return gathered(state, crew)


def gathered(state: Search, comm: Communicator) -> Search | None:
    """All ranks' islands, on rank 0."""
    parts = [wire.decode(part) for part in comm.gather(wire.encode(state))]
    return joined(parts) if parts else None


class _Host:
    """What one rank does to its islands. `config` has its seed and islands."""

    def __init__(self, preset: Preset, config: Config, comm: Communicator) -> None:
        assert config.islands is not None and config.seed is not None
        self.preset, self.config, self.comm = preset, config, comm
        self.seed, self.count = config.seed, config.islands
        self.mine = hosted_islands(config.islands, comm.rank, comm.size)
        self.seats = preset.migrants if config.migrants is None else config.migrants
        self.flight_time = min(FLIGHT_TIME, config.migration_interval)

    def begin(self) -> Search:
        islands = self.preset.start(self._streams(0)).split(len(self.mine))
        given, nobody = self.config.generations, [island[:0] for island in islands]
        last = self.preset.generations if given is None else given
        return Search(0, last, 0, [], islands, nobody, list(nobody), [_statistics(islands)], [])

    def advance(self, state: Search, flight: Flight | None) -> Flight | None:
        """Run one generation. Returns the flight that is under way after it."""
        state.generation += 1
        preset, streams = self.preset, self._streams(state.generation)
        operators = list(preset.operators.values())
        everyone = SCHEMES[self.config.scheme](
            join(state.islands), operators, preset.score, streams
        )
        state.islands = everyone.split(len(self.mine))

        if flight and state.generation == state.landing:
            self._land(state, flight)
            flight = None
        elif flight:
            flight.transfer.poll()
        self._renew(state)

        landing = state.generation + self.flight_time
        leaving = state.generation % self.config.migration_interval == 0 and landing <= state.last
        if leaving and self.seats and self.count > 1:
            state.emigrants = [preset.emigrants(island, self.seats) for island in state.islands]
            state.landing = landing
            flight = self.send(state)
        state.history.append(_statistics(state.islands))
        return flight

    def send(self, state: Search) -> Flight:
        departure = state.landing - self.flight_time
        routes = senders(self.config.topology, self.count, self.seed, departure)
        return depart(state.emigrants, self.seats, routes, self.comm)

    def _land(self, state: Search, flight: Flight) -> None:
        preset, arrived = self.preset, arrivals(flight)
        for place, target in enumerate(self.mine):
            parties = {source: arrived[source] for source in flight.senders[target]}
            immigrants = join(list(parties.values()))
            if preset.renewal:  # as they were at home, where their scale is that of their rows
                state.heard[place] = preset.renewal.remember(join([state.heard[place], immigrants]))
            if self.config.layout == "sharded":
                immigrants = preset.rescore(immigrants)
            state.islands[place], accepted = admit(
                state.islands[place], immigrants, preset.niche_factor
            )
            shares = np.split(accepted, np.cumsum([len(party) for party in parties.values()])[:-1])
            state.migrations += [
                [state.generation, source, target, len(share), int(share.sum())]
                for source, share in zip(parties, shares, strict=True)
            ]

    def _renew(self, state: Search) -> None:
        renewal = self.preset.renewal
        if not renewal or not renewal.due(state.generation, state.last):
            return
        surveys = list(map(renewal.survey, state.islands, state.heard))
        if self.config.generations is None:
            state.peaks.append(sum(self.comm.share(sum(survey.peaks for survey in surveys))))
        if renewal.exhausted(state.peaks):
            state.last = state.generation
        else:
            rngs = [stream(self.seed, i, state.generation, Purpose.RENEWAL) for i in self.mine]
            state.islands = list(map(renewal.renew, surveys, rngs))

    def _streams(self, generation: int) -> Streams:
        return Streams(self.seed, self.mine, generation, self.preset.population)


def _statistics(islands: list[Population]) -> ndarray:
    return np.array([[i.fitness.max(), i.fitness.mean(), *i.rates.mean(axis=0)] for i in islands])
