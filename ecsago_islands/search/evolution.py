"""The search loop: a rank evolves its islands in one batch, while migrants travel between ranks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from ..config import Config
from ..parallel.hosts import Hosts, PendingSend
from ..parallel.job import Job
from .generators import Generators, Purpose, generator
from .haea import next_generation
from .migration import admit, pack_migrants, unpack_migrants
from .population import Population, join
from .rules import SearchRules
from .state import SearchState, joined
from .steady_state import next_families
from .topology import senders

SCHEMES = {"generational": next_generation, "steady-state": next_families}
MIGRATION_DELAY = 2  # generations that migrants travel for, while evolution goes on

# Sees a rank's state before each generation and after the last. If it returns True, which it must
# then do on every host, the search ends there.
Monitor = Callable[[SearchState, Hosts], bool]


def evolve(
    rules: SearchRules, job: Job, monitor: Monitor, resumed: SearchState | None = None
) -> SearchState:
    """Evolve all islands. Every rank gets the history of all, and the populations of its own."""
    if resumed:  # the default size may have changed since it was written
        rules.population = len(resumed.islands[0])
    with job.hosting(job.config.islands or 1) as hosts:
        parts, mine = [], []
        if hosts:
            state = _Evolution(rules, job.config, hosts).run(monitor, resumed)
            parts = hosts.gather(replace(state, islands=[], archives=[], emigrants=[]))
            mine = state.islands
    return replace(job.on_root(lambda: joined(parts)), islands=mine)


@dataclass(frozen=True)
class _Evolution:
    """The steps of a generation on one rank. Each takes a state and returns the next."""

    rules: SearchRules
    config: Config
    hosts: Hosts

    def run(self, monitor: Monitor, resumed: SearchState | None) -> SearchState:
        state = resumed.part(self.hosts.mine) if resumed else self.start()
        pending = self.send(state) if state.generation < state.arrival else None
        while not monitor(state, self.hosts) and state.generation < state.end:
            state = self.breed(state)
            if pending and state.generation == state.arrival:
                state, pending = self.immigrate(state, pending), None
            elif pending:
                pending.poll()
            state = self.restart(state)
            if self.migration_is_due(state):
                state = self.emigrate(state)
                pending = self.send(state)
            state = replace(state, history=[*state.history, _statistics(state.islands)])
        if pending:
            pending.wait()
        return state

    def start(self) -> SearchState:
        islands = self.rules.start(self._generators(0)).split(len(self.hosts.mine))
        given, nobody = self.config.generations, [island[:0] for island in islands]
        last = self.rules.generations if given is None else given
        return SearchState(0, last, 0, [], islands, nobody, nobody, [_statistics(islands)], [])

    def breed(self, state: SearchState) -> SearchState:
        generation, step = state.generation + 1, SCHEMES[self.config.scheme]
        operators, rngs = list(self.rules.operators.values()), self._generators(generation)
        everyone = step(join(state.islands), operators, self.rules.score, rngs)
        return replace(state, generation=generation, islands=everyone.split(len(state.islands)))

    def restart(self, state: SearchState) -> SearchState:
        """Restart surplus individuals, or end the search if that has stopped finding peaks."""
        restarts = self.rules.restarts
        if not restarts or not restarts.due(state.generation, state.last):
            return state
        plans = list(map(restarts.plan, state.islands, state.archives))
        if self.config.generations is None:
            peaks = sum(self.hosts.allgather(sum(plan.peaks for plan in plans)))
            state = replace(state, peaks=[*state.peaks, peaks])
        if restarts.stalled(state.peaks):
            return replace(state, last=state.generation)
        rngs = [
            generator(self._seed, island, state.generation, Purpose.RESTART)
            for island in self.hosts.mine
        ]
        return replace(state, islands=list(map(restarts.apply, plans, rngs)))

    def migration_is_due(self, state: SearchState) -> bool:
        on_time = state.generation % self.config.migration_interval == 0
        can_arrive = state.generation + self._delay <= state.last
        return on_time and can_arrive and self._migrants > 0 and self.hosts.count > 1

    def emigrate(self, state: SearchState) -> SearchState:
        emigrants = [self.rules.emigrants(island, self._migrants) for island in state.islands]
        return replace(state, emigrants=emigrants, arrival=state.generation + self._delay)

    def send(self, state: SearchState) -> PendingSend:
        return self.hosts.send(pack_migrants(state.emigrants, self._migrants), self._senders(state))

    def immigrate(self, state: SearchState, pending: PendingSend) -> SearchState:
        rules, columns = self.rules, state.islands[0].centers.shape[1]
        arrived, routes = pending.wait(), self._senders(state)
        islands, archives, log = list(state.islands), list(state.archives), list(state.migrations)
        for i, target in enumerate(self.hosts.mine):
            groups = [unpack_migrants(arrived[source], columns) for source in routes[target]]
            immigrants = join(groups)
            if rules.restarts:  # before rescoring: at home their scale was that of their own rows
                archives[i] = rules.restarts.archive(join([archives[i], immigrants]))
            if self.config.layout == "sharded":
                immigrants = rules.rescore(immigrants)
            islands[i], accepted = admit(islands[i], immigrants, rules.niche_factor)
            by_source = np.split(accepted, np.cumsum([len(group) for group in groups])[:-1])
            log += [
                [state.generation, source, target, len(taken), int(taken.sum())]
                for source, taken in zip(routes[target], by_source, strict=True)
            ]
        return replace(state, islands=islands, archives=archives, migrations=log)

    @property
    def _seed(self) -> int:
        assert self.config.seed is not None
        return self.config.seed

    @property
    def _migrants(self) -> int:
        return self.rules.migrants if self.config.migrants is None else self.config.migrants

    @property
    def _delay(self) -> int:
        return min(MIGRATION_DELAY, self.config.migration_interval)

    def _senders(self, state: SearchState) -> list[list[int]]:
        departure = state.arrival - self._delay
        return senders(self.config.topology, self.hosts.count, self._seed, departure)

    def _generators(self, generation: int) -> Generators:
        return Generators(self._seed, self.hosts.mine, generation, self.rules.population)


def _statistics(islands: list[Population]) -> ndarray:
    return np.array([[i.fitness.max(), i.fitness.mean(), *i.rates.mean(axis=0)] for i in islands])
