"""The levels of a run: which there are, which are marked, and which is the run's own."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..config import Config
from ..graph.scores import entropy
from .model import Tree
from .nodes import concentrations, level_nodes

log = logging.getLogger(__name__)

MAX_MARKED = 4
SHARP_BEND = 3.0  # a level that gains this many times any finer one's misfit stands out
MARKED_APART = 1.1  # the least ratio of the effective counts of the first two marked levels
NEARLY_AS_GOOD = 0.85  # of the best merit; seeds differ by about so much
VERY_DIFFERENT = 2.0  # times as many or as few clusters, both by count and by concentration
LISTED = 16  # a longer run of consecutive levels is given by its ends


@dataclass(frozen=True)
class Levels:
    clusters: ndarray  # (levels,) rising
    misfit: ndarray  # the sum of squares within the clusters, as a share of that in a single one
    distinct: ndarray  # bool: the marked levels
    rival: int  # a level that is very different from the default and nearly as good, or 0

    def nearest(self, clusters: float) -> int:
        """By ratio, and the coarser in a tie."""
        return int(self.clusters[np.abs(np.log(self.clusters / max(clusters, 0.5))).argmin()])

    def find(self, clusters: int) -> int:
        """That level, or with a warning the nearest."""
        if (found := self.nearest(clusters)) != clusters:
            log.warning(
                "there is no level of %d clusters, so taking the nearest: %d", clusters, found
            )
        return found

    def outline(self) -> str:
        """Short, however many levels there are."""
        first, last = self.clusters[[0, -1]]
        if last - first >= len(self.clusters):
            levels = f"{len(self.clusters)} from {first} to {last}"
        else:
            levels = (
                _listed(self.clusters) if len(self.clusters) <= LISTED else f"{first} to {last}"
            )
        return f"{levels} (most distinct: {_listed(self.clusters[self.distinct])})"


@dataclass(frozen=True)
class GraphLevels:
    """The clusterings that the default's start was chosen from."""

    concentration: ndarray
    merit: ndarray


def wanted_count(config: Config, default: int) -> float:
    return config.clusters or default * config.resolution


def marked_levels(
    tree: Tree, misfit: ndarray, default: int, regions: int, candidates: GraphLevels, config: Config
) -> tuple[Levels, int]:
    """Also returns the run's own level: the default, unless `config` asks for another."""
    counts = np.arange(1, len(misfit) + 1, dtype=np.int32)
    levels = Levels(counts, misfit, counts == default, 0)
    own = (
        levels.find(config.clusters) if config.clusters else _by_resolution(levels, default, config)
    )

    order = np.argsort(-candidates.merit, kind="stable")
    merit, wanted = candidates.merit[order], np.log(candidates.concentration[order])
    found = np.log(np.maximum(concentrations(tree.weight)[: len(counts)], 1e-12))
    like = 1 + np.abs(found - wanted[:, None]).argmin(axis=1)
    different = np.abs(found[like - 1] - found[default - 1]) >= np.log(VERY_DIFFERENT)
    different &= np.abs(np.log(like / default)) >= np.log(VERY_DIFFERENT)
    rivals = like[different & (merit >= NEARLY_AS_GOOD * merit[:1])][:1].tolist()
    first = [own, default, *rivals, *_sharp_bends(misfit[:regions])]
    marked = _marked(tree, list(dict.fromkeys(first)), like[merit > 0].tolist())
    return Levels(counts, misfit, np.isin(counts, marked), rivals[0] if rivals else 0), own


def _by_resolution(levels: Levels, default: int, config: Config) -> int:
    wanted = wanted_count(config, default)
    if wanted > (found := levels.nearest(wanted)) + 1 or wanted < 0.5:
        log.warning(
            "--resolution %g asks for %.3g clusters, but the %s level has %d",
            *(config.resolution, wanted, "finest" if wanted > found else "coarsest", found),
        )
    return found


def _sharp_bends(misfit: ndarray) -> list[int]:
    """The counts that gain far more misfit than any finer one does, the sharpest first."""
    gains = -np.diff(misfit)
    later = np.maximum.accumulate(gains[::-1])[::-1]
    bends = gains[:-1] / np.maximum(later[1:], 1e-300)
    order = np.argsort(-bends, kind="stable")
    return (2 + order[bends[order] >= SHARP_BEND]).tolist()


def _marked(tree: Tree, marked: list[int], best: list[int]) -> list[int]:
    """Those that are `marked` anyway, and then the `best` that differ from them.

    Each further mark must lie farther from the others. So the first makes up for a near miss of
    the default, and the last for a far one.
    """

    def effective(count: int) -> float:
        return entropy(tree.weight[level_nodes(tree.parent, count)])

    for count in best:
        if len(marked) < MAX_MARKED:
            apart = min(abs(effective(other) - effective(count)) for other in marked)
            marked = marked + [count] * bool(apart >= len(marked) * np.log(MARKED_APART))
    return marked[:MAX_MARKED]


def _listed(counts: ndarray) -> str:
    return ", ".join(map(str, counts))
