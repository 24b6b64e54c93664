"""What the search asks of a preset."""

from typing import Protocol

from numpy import ndarray

from .generators import Generators
from .operators import Operator
from .population import Population
from .restarts import Restarts


class SearchRules(Protocol):
    population: int  # individuals per island
    generations: int  # by default; stalled restarts may end the search sooner
    niche_factor: float  # two individuals share a niche when d² < this times the smaller scale
    operators: dict[str, Operator]

    @property
    def migrants(self) -> int:
        """By default."""

    @property
    def restarts(self) -> Restarts | None:
        """What restarts surplus individuals, if anything does."""

    def start(self, rngs: Generators) -> Population:
        """A scored first generation for all of a rank's islands."""

    def score(self, centers: ndarray, parents: Population) -> Population:
        """Each parent's child, scored."""

    def rescore(self, immigrants: Population) -> Population:
        """Individuals from another rank's shard of the rows, scored on this rank's."""

    def emigrants(self, island: Population, count: int) -> Population:
        """The island's best prototypes, at most `count`, each from a niche of its own."""
