"""All that the search carries from one generation to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from .population import Population

MIGRATION_FIELDS = ("generation", "source", "target", "sent", "accepted")


@dataclass(frozen=True)
class SearchState:
    """Of some consecutive islands. Random numbers have no state, so this is a whole checkpoint."""

    generation: int
    last: int  # the generation to end with, unless migrants arrive later
    arrival: int  # the generation in which the latest migrants arrive, or arrived
    peaks: list[int]  # the density peaks that all islands knew, at each restart
    islands: list[Population]
    archives: list[Population]  # what each island remembers of its immigrants
    emigrants: list[Population]  # each island's latest
    history: list[ndarray]  # by generation: (islands, best and mean fitness, then the mean rates)
    migrations: list[list[int]]  # MIGRATION_FIELDS, for each delivery to these islands

    @property
    def end(self) -> int:
        return max(self.last, self.arrival)

    def part(self, islands: range) -> "SearchState":
        """Some of all the islands."""
        mine = slice(islands.start, islands.stop)
        return replace(
            self,
            islands=self.islands[mine],
            archives=self.archives[mine],
            emigrants=self.emigrants[mine],
            history=[entry[mine] for entry in self.history],
            migrations=[delivery for delivery in self.migrations if delivery[2] in islands],
        )

    def fitness_history(self, unit: float) -> dict[str, ndarray]:
        """By island and generation. `unit` is a prepared unit of length, in the input's units."""
        history = np.stack(self.history, axis=1)
        best, mean = np.moveaxis(history[..., :2], 2, 0) / unit**2
        return {"best_fitness": best, "mean_fitness": mean, "rates": history[..., 2:]}

    def migration_table(self) -> ndarray:
        return np.array(self.migrations, np.int64).reshape(-1, len(MIGRATION_FIELDS))


def joined(parts: Sequence[SearchState]) -> SearchState:
    """The inverse of `SearchState.part`."""
    deliveries = (delivery for part in parts for delivery in part.migrations)
    return replace(
        parts[0],
        islands=[island for part in parts for island in part.islands],
        archives=[archive for part in parts for archive in part.archives],
        emigrants=[group for part in parts for group in part.emigrants],
        history=list(map(np.concatenate, zip(*(part.history for part in parts), strict=True))),
        migrations=sorted(deliveries, key=lambda delivery: delivery[0]),
    )
