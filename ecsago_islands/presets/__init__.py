"""A preset chooses the rules that the one pipeline runs by."""

from functools import partial
from typing import Any, Protocol

from ..backends.device import Device
from ..config import Config
from ..graph.niches import Niches
from ..mixture.valleys.long_axes import shrunk_axes
from ..parallel.job import Job
from ..parallel.rows import DistributedRows
from ..preprocess.fitting import FindAxes
from ..search.population import Population
from ..search.rules import SearchRules
from ..search.state import SearchState
from ..tree.growing import Clustering
from ..tree.routes import Linked
from .auto import Auto
from .thesis import Thesis


class Preset(SearchRules, Protocol):
    """Every rank calls `merge`. The later stages run inside `DistributedRows.lead`."""

    def merge(self, search: SearchState, job: Job) -> Population:
        """The distinct niches of all islands."""

    def refine(self, niches: Population) -> Any:
        """The niches, fitted to the rows, in whatever form `link` takes."""

    def link(self, refined: Any) -> Linked:
        """Those prototypes, grouped into clusters."""

    def scan(self, linked: Linked) -> Niches | None:
        """The niches that are too rare for the search's sample."""

    def tree(
        self, linked: Linked, niches: Population, rare: Niches | None, device: Device
    ) -> Clustering:
        """All clusterings from coarse to fine, and the run's own among them."""


def make_preset(rows: DistributedRows, diagonal2: float, config: Config) -> Preset:
    """`diagonal2` is the squared diagonal of the rows' bounding box."""
    return Thesis(rows, diagonal2, config) if config.preset == "thesis" else Auto(rows, config)


def axes_rule(config: Config) -> FindAxes | None:
    wanted = config.preset == "auto" and config.metric == "euclidean"
    return partial(shrunk_axes, config) if wanted else None
