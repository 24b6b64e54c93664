"""Joins prototypes into clusters wherever no density valley parts them.

Groups grow in rounds, and each candidate pair is tested as two whole groups, so that overlapping
blobs do not chain. Where the rows are thin, two groups also join if the density holds up where
they touch, which is what keeps a curved shape whole.
"""

import math

import numpy as np
from numpy import ndarray

from ..backends.passes import Passes
from ..mixture.parameters import Fit
from ..search.operators import squared_norms
from .density import Relief, survey
from .scatter import Clouds, Tiling, tile
from .valleys import Valley, dips, gaps

TRIES = 4  # neighbours that a group is tested with in one round
MOST_ROUNDS = 200
SEEN_SHARE = 0.5  # of a squared gap
BORDER_ENTROPY = 0.25  # a row that is shared equally gives 0.69

WIDE_RATIO = 0.85  # of a dip between two groups' rows, in many dimensions
THIN_DIP = Valley(0.85, 2.8)  # the same in few, where the tiling is finer and chance dips abound
GAP = Valley(0.3, 4.0)  # between two prototypes' rows; each edge is searched at many places
BLOB_SADDLE = Valley(0.75, 2.0)
LONG_SADDLE = Valley(0.7, 2.6)


def link(backend: Passes, fit: Fit, resolution: float) -> ndarray:
    """Each prototype's cluster, numbered without gaps."""
    group = np.arange(len(fit.rows))
    contacts = backend.mixture_sums(fit.mixture()).contacts
    touching = (contacts.second < len(group)) & (contacts.rows > 0)
    if not touching.any():
        return group.astype(np.int32)
    ends = np.stack([contacts.first[touching], contacts.second[touching]])
    shared = contacts.rows[touching]

    tiling, relief, open_edges = tile(backend, fit), None, np.ones(len(shared), bool)
    if tiling.clouds.are_thin():
        relief = survey(backend, fit, *ends)
        profiles, _ = tiling.profiles(group, tiling.clouds, ends[0], ends[1], whiten=False)
        open_edges = ~gaps(profiles, 6 * relief.mass, GAP.at(resolution))
    else:
        # Where the tiling's directions miss most of a gap, no dip could show. Such a pair needs
        # rows on its border instead.
        seen, whole = (
            squared_norms(c[ends[0]] - c[ends[1]]) for c in (tiling.centers, fit.centers)
        )
        open_edges = (seen >= SEEN_SHARE * whole) | (contacts.entropy[touching] > BORDER_ENTROPY)

    for _ in range(MOST_ROUNDS):
        edges = np.flatnonzero(open_edges & (group[ends[0]] != group[ends[1]]))
        if not len(edges):
            break
        groups = tiling.clouds.pooled(group)
        keys = np.ravel_multi_index(np.sort(group[ends[:, edges]], axis=0), (len(group),) * 2)
        keys, pair_of = np.unique(keys, return_inverse=True)
        a, b = np.divmod(keys, len(group))
        if relief:
            extent = groups.spread / np.bincount(group, tiling.clouds.spread)
            long, reference = relief.references(group, tiling.clouds.rows, extent)
            weak, strong = _by_strength(a, b, relief.height[reference])
            priority = _greatest(pair_of, relief.saddle[edges])
            level = _level(relief, edges, pair_of, reference[weak], long[weak], resolution)
        else:
            weak, strong = _by_strength(a, b, groups.rows)
            priority = np.bincount(pair_of, shared[edges]) / np.sqrt(
                groups.rows[a] * groups.rows[b]
            )
            level = np.zeros(len(keys), bool)
        dip = (THIN_DIP if relief else _wide_dip(len(group))).at(resolution)
        order = np.argsort(-priority, kind="stable")
        joins = _first_choices(tiling, group, groups, weak[order], strong[order], level[order], dip)
        if not joins:
            break
        group = _joined(group, joins)
    return group.astype(np.int32)


def _wide_dip(prototypes: int) -> Valley:
    """The more prototypes, the more tests, and the deeper the deepest dip that chance makes."""
    return Valley(WIDE_RATIO, math.sqrt(math.log(max(prototypes, 7))))


def _by_strength(a: ndarray, b: ndarray, strength: ndarray) -> tuple[ndarray, ndarray]:
    weak = np.where(strength[a] <= strength[b], a, b)
    return weak, a + b - weak


def _greatest(pair_of: ndarray, values: ndarray) -> ndarray:
    greatest = np.zeros(pair_of.max() + 1)
    np.maximum.at(greatest, pair_of, values)
    return greatest


def _level(
    relief: Relief,
    edges: ndarray,
    pair_of: ndarray,
    reference: ndarray,
    long: ndarray,
    resolution: float,
) -> ndarray:
    """Whether some edge between each pair of groups stays about as dense as the weaker group."""
    low = _greatest(pair_of, relief.least_counts(edges, reference[pair_of]))
    high = relief.probe_mass[reference]
    sunk = [
        v.at(resolution).found(low, high, np.sqrt(low + high)) for v in (LONG_SADDLE, BLOB_SADDLE)
    ]
    return ~np.where(long, *sunk)


def _first_choices(
    tiling: Tiling,
    group: ndarray,
    groups: Clouds,
    weak: ndarray,
    strong: ndarray,
    level: ndarray,
    dip: Valley,
) -> list[tuple[int, int]]:
    """Of pairs in falling priority, each weak group's first that no valley parts."""
    waiting = np.arange(len(weak))
    chosen: list[int] = []
    for _ in range(TRIES):
        if not len(waiting):
            break
        places = np.unique(weak[waiting], return_index=True)[1]
        tried, waiting = waiting[places], np.delete(waiting, places)
        joins, doubtful = level[tried], tried[~level[tried]]
        if len(doubtful):
            profiles = tiling.profiles(group, groups, weak[doubtful], strong[doubtful], whiten=True)
            joins[~joins] = ~dips(*profiles, dip)
        chosen += tried[joins].tolist()
        waiting = waiting[~np.isin(weak[waiting], weak[tried[joins]])]
    return [(weak[pair], strong[pair]) for pair in sorted(chosen)]


def _joined(group: ndarray, joins: list[tuple[int, int]]) -> ndarray:
    """A group joins once in a round, since the union must be tested afresh."""
    target, busy = np.arange(len(group)), set()
    for weak, strong in joins:
        if weak not in busy and strong not in busy:
            target[weak] = strong
            busy |= {weak, strong}
    return np.unique(target[group], return_inverse=True)[1]
