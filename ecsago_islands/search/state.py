"""All that the search carries from one generation to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from .population import Population

MIGRATION_FIELDS = ("generation", "source", "target", "sent", "accepted")


@dataclass
class Search:
    """The state of some consecutive islands. Random numbers need none, so this is a checkpoint."""

    generation: int
    last: int  # the generation to end with, unless migrants land later
    landing: int  # when the latest migrants land, or landed
    peaks: list[int]  # of all islands together, at each survey
    islands: list[Population]
    heard: list[Population]  # what each island remembers of its immigrants
    emigrants: list[Population]  # each island's latest
    history: list[ndarray]  # by generation: (islands, best and mean fitness, then the mean rates)
    migrations: list[list[int]]  # MIGRATION_FIELDS, for each delivery to these islands

    @property
    def end(self) -> int:
        return max(self.last, self.landing)

    def part(self, islands: range) -> "Search":
        """Some of all the islands."""
        mine = slice(islands.start, islands.stop)
        return replace(
            self,
            peaks=list(self.peaks),
            islands=self.islands[mine],
            heard=self.heard[mine],
            emigrants=self.emigrants[mine],
            history=[entry[mine] for entry in self.history],
            migrations=[delivery for delivery in self.migrations if delivery[2] in islands],
        )


def joined(parts: Sequence[Search]) -> Search:
    """The inverse of `Search.part`."""
    deliveries = (delivery for part in parts for delivery in part.migrations)
    return replace(
        parts[0],
        islands=[island for part in parts for island in part.islands],
        heard=[heard for part in parts for heard in part.heard],
        emigrants=[party for part in parts for party in part.emigrants],
        history=list(map(np.concatenate, zip(*(part.history for part in parts), strict=True))),
        migrations=sorted(deliveries, key=lambda delivery: delivery[0]),
    )
