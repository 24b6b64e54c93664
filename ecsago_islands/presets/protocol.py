"""What the islands and the pipeline ask of a preset."""

from collections.abc import Sequence
from typing import Protocol

from numpy import ndarray

from ..evolution.operators import Operator
from ..evolution.population import Population
from ..evolution.streams import Streams
from ..niches.model import Model


class Preset(Protocol):
    population: int  # individuals per island
    generations: int
    niche_factor: float  # two individuals share a niche when d² < this times the smaller scale
    operators: dict[str, Operator]

    def start(self, streams: Streams) -> Population:
        """A scored first generation for all of a rank's islands."""

    def score(self, centers: ndarray, parents: Population) -> tuple[ndarray, ndarray]:
        """The scale and fitness of each parent's child."""

    def merge(self, islands: Sequence[Population]) -> Population:
        """The distinct niches of all islands."""

    def refine(self, niches: Population) -> Model:
        """Fit the niches to the rows, and group them into clusters."""
