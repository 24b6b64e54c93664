"""Joins components into clusters wherever no density valley parts them.

Groups grow in rounds, and each candidate pair is tested as two whole groups, so that overlapping
blobs do not chain. Where rows lie locally in three dimensions or fewer, two groups also
join if the density holds up where they touch. That is what keeps a curved shape whole.
"""

import math

import numpy as np
from numpy import ndarray

from ...backends.passes import Passes
from ..parameters import Mixture
from .density import DensityProfile, measure_density
from .scatter import HardAssignment, Scatters, hard_assignment
from .significance import COMPACT_GAP, Valley, dips, gaps, is_valley

MAX_LINK_ROUNDS = 200  # a bound only, as groups about halve in number each round
WIDE_DIP_RATIO = 0.85  # a shallower dip between two groups is only their shape
LOW_DIMENSIONAL_DIP = Valley(0.85, 2.8)  # more components have more chance dips
GAP = Valley(0.3, 4.0)  # strict, as each edge is searched at many places and widths
WIDE_GAP = 12.0  # deviations that part any two components, however few their rows
GAP_REACH = 6  # balls' worth of rows beside a gap; farther ones say nothing of it
BLOB_SADDLE = Valley(0.75, 2.0)  # against a blob's peak
LONG_SADDLE = Valley(0.7, 2.6)  # stricter, as a long shape has many places to sink by chance


def link_by_valleys(
    sample: Passes, mixture: Mixture, compact: bool = False
) -> tuple[ndarray, bool]:
    """Each component's cluster, numbered without gaps, and whether the rows are low-dimensional.

    A few rows cannot prove a valley, so distance alone may keep components apart, and a lesser one
    if they are `compact` clusters.
    """
    group = np.arange(len(mixture))
    overlap = sample.mixture_sums(mixture).overlap
    touching = (overlap.second < len(group)) & (overlap.rows > 0)
    if not touching.any():
        return group.astype(np.int32), False
    assignment = hard_assignment(sample, mixture)
    low_dimensional = assignment.scatters.are_low_dimensional()
    if compact or not low_dimensional:  # without entropy, no row is in doubt between the two
        touching &= overlap.entropy > 0
    pairs = overlap.first[touching], overlap.second[touching]
    gap = COMPACT_GAP if compact else WIDE_GAP
    touching[touching] = assignment.scatters.separation(*pairs) < gap
    ends = np.stack([overlap.first[touching], overlap.second[touching]])
    shared = overlap.rows[touching]
    if low_dimensional and len(shared):
        density = measure_density(sample, mixture, *ends)
        open_edges = ~_have_gaps(assignment, density, ends)
    else:
        density = None
        open_edges = np.ones(len(shared), bool)

    for _ in range(MAX_LINK_ROUNDS):
        edges = np.flatnonzero(open_edges & (group[ends[0]] != group[ends[1]]))
        if not len(edges):
            break
        groups = assignment.scatters.pooled(group)
        keys = np.ravel_multi_index(np.sort(group[ends[:, edges]], axis=0), (len(group),) * 2)
        keys, pair_of = np.unique(keys, return_inverse=True)
        a, b = np.divmod(keys, len(group))
        if density:
            extent = groups.spread / np.bincount(group, assignment.scatters.spread)
            long, reference = density.references(group, assignment.scatters.rows, extent)
            weak, strong = _by_strength(a, b, density.height[reference])
            priority = _greatest(pair_of, density.saddle[edges])
            no_saddle = _no_saddle(density, edges, pair_of, reference[weak], long[weak])
        else:
            weak, strong = _by_strength(a, b, groups.rows)
            size = np.sqrt(groups.rows[a] * groups.rows[b])
            priority = np.bincount(pair_of, shared[edges]) / size
            no_saddle = np.zeros(len(keys), bool)
        dip = LOW_DIMENSIONAL_DIP if density else _wide_dip(len(group))
        order = np.argsort(-priority, kind="stable")
        joins = _first_choices(
            assignment, group, groups, weak[order], strong[order], no_saddle[order], dip
        )
        if not joins:
            break
        group = _joined(group, joins)
    return group.astype(np.int32), low_dimensional


def _have_gaps(assignment: HardAssignment, density: DensityProfile, ends: ndarray) -> ndarray:
    """Whether a narrow empty gap lies between each edge's two components."""
    alone = np.arange(len(assignment.centers))
    profiles, _ = assignment.profiles(alone, assignment.scatters, ends[0], ends[1], whiten=False)
    reach = GAP_REACH * density.neighbors
    return gaps(profiles, reach, GAP)


def _wide_dip(components: int) -> Valley:
    """The more components, the more tests, and the deeper the deepest dip that chance makes."""
    return Valley(WIDE_DIP_RATIO, math.sqrt(math.log(max(components, 7))))


def _by_strength(a: ndarray, b: ndarray, strength: ndarray) -> tuple[ndarray, ndarray]:
    weak = np.where(strength[a] <= strength[b], a, b)
    return weak, a + b - weak


def _greatest(pair_of: ndarray, values: ndarray) -> ndarray:
    greatest = np.zeros(pair_of.max() + 1)
    np.maximum.at(greatest, pair_of, values)
    return greatest


def _no_saddle(
    density: DensityProfile,
    edges: ndarray,
    pair_of: ndarray,
    reference: ndarray,
    long: ndarray,
) -> ndarray:
    """Whether some edge between each pair of groups stays about as dense as the weaker group."""
    low = _greatest(pair_of, density.least_counts(edges, reference[pair_of]))
    high = density.probe_neighbors[reference]
    sunk = [is_valley(v, low, high, np.sqrt(low + high)) for v in (LONG_SADDLE, BLOB_SADDLE)]
    return ~np.where(long, *sunk)


def _first_choices(
    assignment: HardAssignment,
    group: ndarray,
    groups: Scatters,
    weak: ndarray,
    strong: ndarray,
    no_saddle: ndarray,
    dip: Valley,
) -> list[tuple[int, int]]:
    """Of pairs in falling priority, each weak group's first, unless a valley parts it."""
    tried = np.sort(np.unique(weak, return_index=True)[1])
    joins, doubtful = no_saddle[tried], tried[~no_saddle[tried]]
    if len(doubtful):
        profiles = assignment.profiles(group, groups, weak[doubtful], strong[doubtful], whiten=True)
        joins[~joins] = ~dips(*profiles, dip)
    return [(weak[pair], strong[pair]) for pair in tried[joins]]


def _joined(group: ndarray, joins: list[tuple[int, int]]) -> ndarray:
    """A group joins once in a round, since the union must be tested afresh."""
    target, busy = np.arange(len(group)), set()
    for weak, strong in joins:
        if weak not in busy and strong not in busy:
            target[weak] = strong
            busy |= {weak, strong}
    return np.unique(target[group], return_inverse=True)[1]
