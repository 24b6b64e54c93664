"""Finds the direction of long thin clusters that lie side by side.

Round components and anchors would reach across such clusters sooner than along them. So the rows
are shrunk in that direction, if clear gaps part them into slabs that have no structure along it.
"""

import logging
import math
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from numpy import ndarray

from ...config import Config
from ...utils.axes import leading_axes
from ...utils.geometry import distances2, squared_norms
from .significance import COMPACT_GAP, Valley, is_valley

log = logging.getLogger(__name__)

JUDGED_ROWS = 2048
DIRECTIONS = 8  # principal axes that are searched
ANGLES = 48  # in the plane of the first two, whose order may be chance
BINS, REACH = 256, 4.0  # of a histogram, and the deviations that it covers each way
WINDOWS = (1, 2, 4, 8, 16, 32)  # bins that are counted together
STOUT = 3.0  # times their thickness; no better direction makes shorter slabs thin
BEAD_SCALES = 6  # doublings of the thickness; larger beads show as dips
LONG_CLUSTER = 0.75  # a deviation of this share of their spacing; round components span longer ones
THIN_CLUSTER = 8.0  # times their thickness; noise and rows of blobs make stouter slabs
SLAB_GAP = Valley(0.25, 4.0)  # clear beyond doubt, since distances are changed for it
LENGTHWISE_DIP = Valley(0.6, 4.0)  # a lesser one may still part clusters that shrinking would merge
BETWEEN_BEADS = Valley(0.92, 4.0)  # in the density of pairs; a smooth slab loses under 5%
MAX_SLABS = 20  # more have too few rows each to be told from the lines of a lattice
IN_SLABS = 0.75  # of the rows; with fewer, the slabs are only those that chance showed
MIN_SLAB = 20  # rows; fewer show nothing of their shape
THINNEST_SLAB = 0.01  # of their spacing; thinner ones are the values of a discrete column


def shrunk_axes(config: Config, rows: ndarray, names: Sequence[str]) -> ndarray:
    """The `long_axes`, with a warning if there are any. `names` are those of the columns."""
    if len(axes := long_axes(rows)):
        _warn(axes, names, config)
    return axes


def long_axes(rows: ndarray) -> ndarray:
    """Orthogonal axes, each with the squared length by which rows should shrink along it."""
    none = np.empty(0)
    if len(rows := _usual_rows(rows)) < 4 * MIN_SLAB:
        return none
    points, deviations, basis = _whitened(rows)
    if len(basis) < 2:
        return none
    across = _most_gaps(
        points, basis.T * deviations if rows.shape[1] <= DIRECTIONS else basis[:, :0].T
    )
    for _ in range(3):  # the slabs give a better direction, which gives better slabs
        if len(slabs := [slab * deviations for slab in _slabs(points, across)]) < 2:
            return none
        means = np.array([slab.mean(axis=0) for slab in slabs])
        within = np.cov(np.vstack(list(map(np.subtract, slabs, means))).T)
        normal = np.linalg.solve(within + 1e-12 * np.diag(deviations**2), means[-1] - means[0])
        normal /= np.linalg.norm(normal)
        across = normal * deviations / np.linalg.norm(normal * deviations)
        thickness = math.sqrt(max(normal @ within @ normal, 0))
        variances, axes = np.linalg.eigh(within)
        if variances[-1] < (STOUT * thickness) ** 2:
            return none

    if len(slabs) > MAX_SLABS or sum(map(len, slabs)) < IN_SLABS * len(rows):
        return none
    spacing = (steps := np.abs(np.diff(means @ normal))).min()
    shortest = max(LONG_CLUSTER * spacing, THIN_CLUSTER * thickness)
    longest_first = np.flatnonzero(variances > shortest**2)[::-1]
    long = list(takewhile(lambda i: not _dip_along(slabs, axes[:, i]), longest_first))
    if not long or np.median(steps) < COMPACT_GAP * thickness:  # or slabs are several in one
        return none
    axes, lengths = axes[:, long], np.sqrt(variances[long])
    # Slabs may be no more than the values of a discrete column, or its zeros.
    leading = np.abs(normal @ basis * rows.std(axis=0)).argmax()
    values, ties = np.unique(rows[:, leading], return_counts=True)
    discrete = 2 * np.median(np.diff(values)) > np.median(steps) or 3 * ties.max() > len(rows)
    discrete |= thickness < THINNEST_SLAB * spacing
    slabs = [slab @ axes for slab in slabs]
    if discrete or _are_beaded(slabs, thickness):
        return none
    return (basis.T @ axes * np.sqrt(1 - thickness / lengths)).T


def _warn(axes: ndarray, names: Sequence[str], config: Config) -> None:
    longest = axes[squared_norms(axes).argmax()]
    log.warning(
        "the rows lie in long clusters side by side, so distances along those count 1/%.0f as "
        "much. That direction is mostly column %r%s",
        1 / (1 - squared_norms(longest)),
        names[int(np.abs(longest).argmax())],
        "".join(
            f"; if its unit is the cause, add {flag}" for flag in config.untried("--scale standard")
        ),
    )


def _usual_rows(rows: ndarray) -> ndarray:
    """Without copies, which would make a slab, or wild rows, which would tilt the axes."""
    rows = rows[:: -(-len(rows) // JUDGED_ROWS)]
    keys = np.einsum("ij,j->i", rows, np.random.default_rng(0).random(rows.shape[1], np.float32))
    first = np.sort(np.unique(keys, return_index=True)[1])
    norms = squared_norms(rows)[first]  # prepared rows lie about zero
    return rows[first[norms <= REACH**2 * np.quantile(norms, 0.95)]]


def _most_gaps(points: ndarray, columns: ndarray) -> ndarray:
    """The direction along which valleys part the whitened points most finely.

    The `columns`' directions are tried too, since scaling leaves the principal axes to chance.
    """
    angles, width = np.linspace(0, math.pi, ANGLES, endpoint=False), points.shape[1]
    fan = np.column_stack([np.cos(angles), np.sin(angles)]) @ np.eye(2, width)
    tried = np.vstack([np.eye(width)[2:], fan, columns[columns.any(axis=1)]])
    tried /= np.linalg.norm(tried, axis=1, keepdims=True)
    valleys = _valleys(places := tried @ points.T, SLAB_GAP)
    starts = np.diff(valleys.astype(np.int8), axis=1, prepend=0) > 0
    slab = np.take_along_axis(np.cumsum(starts, axis=1), _bins(places).clip(0, BINS - 1), 1)
    sizes = np.array([np.bincount(one, minlength=BINS + 1) for one in slab]) / len(points)
    entropy = -(sizes * np.log(np.maximum(sizes, 1e-300))).sum(axis=1)  # a tail's crumbs add little
    return tried[entropy.argmax()]


def _whitened(rows: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """The rows' first principal components at unit variance, their deviations, and their axes."""
    varying = rows.min(axis=0) < rows.max(axis=0)
    centred = rows - np.where(varying, rows.mean(axis=0), rows[0])
    squares, axes = leading_axes(
        centred.astype(float), DIRECTIONS, DIRECTIONS, 3, np.zeros(len(varying))
    )
    real = squares > 1e-12 * squares[0]
    deviations, axes = np.sqrt(squares[real] / len(rows)), axes[:, real]
    return centred @ axes / deviations, deviations, axes.T * varying


def _valleys(places: ndarray, valley: Valley) -> ndarray:
    """For each set of places, in deviations from their mean: the bins that lie in a valley."""
    bins = np.clip(_bins(places), -1, BINS) + 1 + (BINS + 2) * np.arange(len(places))[:, None]
    counts = np.bincount(bins.ravel(), minlength=len(places) * (BINS + 2))
    below = np.cumsum(counts.reshape(len(places), -1)[:, :-1], axis=1, dtype=np.float32)
    found = np.zeros((len(places), BINS), bool)
    for window in WINDOWS:
        held = below[:, window:] - below[:, :-window]
        left, right = (np.maximum.accumulate(held[:, ::way], axis=1)[:, ::way] for way in (1, -1))
        peak = np.minimum(left, right)
        sunk = is_valley(valley, held, peak, np.sqrt(peak + held))
        found[:, window // 2 :][:, : held.shape[1]] |= sunk
    return found


def _bins(places: ndarray) -> ndarray:
    return np.floor((places + REACH) * (BINS / 2 / REACH)).astype(np.int64)


def _slabs(points: ndarray, across: ndarray) -> list[ndarray]:
    """The points between each two valleys, in order."""
    places = points @ across
    valleys, bins = _valleys(places[None], SLAB_GAP)[0], _bins(places).clip(0, BINS - 1)
    slab = np.where(valleys, -1, np.cumsum(valleys))[bins]
    names, sizes = np.unique(slab[slab >= 0], return_counts=True)
    return [points[slab == name] for name in names[sizes >= MIN_SLAB]]


def _dip_along(slabs: list[ndarray], axis: ndarray) -> bool:
    """In any slab, or in the long ones together, where a lattice shows in more rows."""
    places = [slab @ axis for slab in slabs]
    longest = max(one.std() for one in places)
    together = np.concatenate([one for one in places if 2 * one.std() >= longest])
    return any(map(_dips, [together, *places]))


def _dips(places: ndarray) -> bool:
    standard = (places - places.mean()) / (places.std() or 1)
    return bool(_valleys(standard[None], LENGTHWISE_DIP).any())


def _are_beaded(slabs: list[ndarray], thickness: float) -> bool:
    """Whether the slabs are chains of clusters with only a few of these rows each.

    On scales well under a smooth slab's length, its near pairs grow with the volume.
    """
    growth = 2.0 ** slabs[0].shape[1]
    radii = thickness * 2.0 ** np.arange(BEAD_SCALES + 1)
    near, far = np.zeros((2, BEAD_SCALES))
    for slab in slabs:
        d2 = distances2(slab, slab)[np.triu_indices(len(slab), 1)]
        pairs = np.array([np.exp(-d2[d2 < 25 * r2] / (2 * r2)).sum() for r2 in radii**2])
        short = radii[1:] < slab.std(axis=0).min() / 3
        near, far = near + short * pairs[:-1], far + short * pairs[1:] / growth
    error = np.sqrt(near) / 2
    return bool(is_valley(BETWEEN_BEADS, far, near, error).any())
