"""What the islands and the pipeline ask of a preset."""

from collections.abc import Sequence
from typing import Protocol

from numpy import ndarray

from ..mixture.model import Model
from .generators import Streams
from .operators import Operator
from .population import Population
from .restarts import Renewal


class Preset(Protocol):
    population: int  # individuals per island
    generations: int  # by default; a renewal may end the search sooner
    migrants: int  # by default
    least_size: int  # smaller clusters are dropped
    niche_factor: float  # two individuals share a niche when d² < this times the smaller scale
    operators: dict[str, Operator]

    @property
    def renewal(self) -> Renewal | None:
        """What restarts surplus members, if anything does."""

    def start(self, streams: Streams) -> Population:
        """A scored first generation for all of a rank's islands."""

    def score(self, centers: ndarray, parents: Population) -> Population:
        """Each parent's child, scored."""

    def rescore(self, immigrants: Population) -> Population:
        """Individuals from another rank's share of the rows, scored on this rank's."""

    def emigrants(self, island: Population, count: int) -> Population:
        """The island's best prototypes, at most `count`, each from a niche of its own."""

    def merge(self, islands: Sequence[Population]) -> Population:
        """The distinct niches of all islands. This and `refine` run inside `Holding.lead`."""

    def refine(self, niches: Population) -> Model:
        """Fit the niches to the rows, and group them into clusters."""
