# mypy: disable-error-code="empty-body"
"""Every pass over the rows: what it computes, and how its results add across parts of the rows.

`reference.py`, `cpu/backend.py` and `cuda/backend.py` implement each. Streaming, sharding and the
messages between ranks follow from the declaration here.

A centre's result must not depend on the other centres in its batch, nor any result on the thread
count, nor a row's on the other rows. Sums are also exact: each term is rounded to whole STEPS of
its component's own scale, so they add to the same result however the rows are divided. Only the d²
of `ball_sums` is not. That is what lets one rank replay a job that ran on several.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

from .combining import PassSet, adding, combined_by, concatenating, keeping_as
from .scans import Quotas, Scan, joining_scans

# A radial histogram counts rows by d², in 16 bins to each doubling. A bin is a run of float32 bit
# patterns, so finding it takes a subtraction and a shift.
RADIAL_BINS = 128
RADIAL_BIN_BITS = 19
AXIS_BINS = 64  # of a histogram along an axis

TOP_K = 4  # only a row's likeliest components get a responsibility for it
NEGLIGIBLE = 14.0  # nor does one whose log-density is this far below the best
STEPS = 2.0**24  # of an exact sum, to a weight of 1, to one nat, or to one of `unit_lengths`
NEAREST_ANCHORS = 5  # in each set; the farthest of them only measures the others' lead


class Components(Protocol):
    """At a row, component k has the negative log-density (nll) offset[k] + rate[k] d².

    The row's responsibilities are proportional to exp(-nll), over its TOP_K likeliest components
    and the noise, whose nll is the same everywhere.
    """

    @property
    def centers(self) -> ndarray: ...
    @property
    def offset(self) -> ndarray: ...
    @property
    def rate(self) -> ndarray: ...
    @property
    def noise_nll(self) -> float: ...


@dataclass(frozen=True)
class Nearest:
    """Components whose nll is d² and any bias, so that the likeliest is the nearest."""

    centers: ndarray
    bias: ndarray | float = 0.0
    noise_nll = np.inf

    @property
    def offset(self) -> ndarray:
        return np.zeros(len(self.centers)) + self.bias

    @property
    def rate(self) -> ndarray:
        return np.ones(len(self.centers))


@dataclass(frozen=True)
class Routing:
    """A row need meet only the anchors that are listed for its nearest cell. Each list ascends, and
    has NEAREST_ANCHORS of every set or more.
    """

    cells: ndarray  # (cells, columns) float32
    bias: ndarray  # (cells,) float32: is added to a row's d² from each
    bounds: ndarray  # (cells, sets + 1) int64: where in `listed` a cell's anchors of each set lie
    listed: ndarray  # int32


@dataclass(frozen=True)
class Anchors:
    """Several sets of points, end to end. Each set covers all rows, and has NEAREST_ANCHORS points
    or more.
    """

    centers: ndarray  # (anchors, columns) float32
    starts: ndarray  # (sets + 1,) int64
    routing: Routing | None = None

    @classmethod
    def one_set(cls, centers: ndarray) -> "Anchors":
        return cls(centers, np.array([0, len(centers)]))

    @property
    def sets(self) -> int:
        return len(self.starts) - 1

    @property
    def met(self) -> int:
        """About how many anchors and cells a row meets."""
        if routing := self.routing:
            return len(routing.cells) + len(routing.listed) // len(routing.cells)
        return len(self.centers)


@dataclass(frozen=True)
class Voters:
    """The anchors of a `Descent`. Each array has an entry for each anchor."""

    anchors: Anchors
    tip: ndarray  # int32
    floor2: ndarray  # float32; no row counts as nearer to the anchor than this d²
    far2: ndarray  # float32; the d² at which a row has a remoteness of 1


@dataclass(frozen=True)
class Descent:
    """How a row finds its tip, an end of a binary tree. Tips are numbered from left to right.

    The row starts at the node of its likeliest component. At each fork it takes the side whose
    anchors hold more of its weight, and the left one in a tie.

    Its remoteness is its d² from that component, over the component's `far2`. Where that is 0, it
    is the same for its nearest anchor, averaged over the sets. If `labels_noise` is set, a row is
    noise where its remoteness is over 1, or the noise's responsibility over a half.
    """

    components: Components
    labels_noise: bool
    far2: ndarray  # (components,) float32
    start: ndarray  # (components,) int32
    left: ndarray  # (nodes,) int32: the left child, which the right one follows; -1 at a tip
    first_tip: ndarray  # (nodes,) int32
    end_tip: ndarray  # (nodes,) int32: one past the last
    voters: Voters | None = None  # without them, every start is a tip

    @property
    def tips(self) -> int:
        return int(self.end_tip.max())

    @cached_property
    def parting(self) -> ndarray:
        return parting_forks(self.left, self.first_tip)


@dataclass(frozen=True)
class Cut:
    """What the tips of a `Descent` stand for, in one clustering.

    A row's membership is the responsibility of its likeliest component's `family`. Unless its
    tip's depth is negative, that is multiplied by the share of its weight that its cluster's
    anchors hold, each counted by its depth. At a remoteness over 1 it is 0.
    """

    family: ndarray  # (components,) int32
    label: ndarray  # (tips,) int32
    leaf: ndarray  # (tips,) int32
    depth: ndarray  # (tips,) float32


@dataclass(frozen=True)
class BallSums:
    """Over the rows strictly inside each ball: their number, and their squared distances."""

    count: ndarray  # (centres,) int64
    d2: ndarray  # (centres,) float64


@dataclass(frozen=True)
class Moments:
    """Weighted sums over each component's rows, as one (components, columns + 2) float64 array."""

    sums: ndarray

    @classmethod
    def from_steps(cls, steps: ndarray, lengths: ndarray) -> "Moments":
        """From exact sums, given each component's unit length."""
        sums = steps * (lengths / STEPS)[:, None]
        sums[:, -2] /= lengths
        sums[:, -1] *= lengths
        return cls(sums)

    @property
    def shift(self) -> ndarray:
        """Of x - centre."""
        return self.sums[:, :-2]

    @property
    def weight(self) -> ndarray:
        return self.sums[:, -2]

    @property
    def d2(self) -> ndarray:
        return self.sums[:, -1]


@dataclass(frozen=True)
class OverlapGraph:
    """The pairs of components that share rows, in ascending order. The noise is numbered last."""

    first: ndarray
    second: ndarray  # always greater than first
    rows: ndarray  # rows, other than noise, whose two likeliest components these are
    entropy: ndarray  # of the choice between the two, weighted by their joint responsibility

    def __add__(self, other: "OverlapGraph") -> "OverlapGraph":
        first, second, *weights = map(np.append, vars(self).values(), vars(other).values())
        size = second.max(initial=0) + 1
        pairs, edge = np.unique(first * size + second, return_inverse=True)
        rows, entropy = (np.bincount(edge, weight).astype(float) for weight in weights)
        return OverlapGraph(pairs // size, pairs % size, rows, entropy)


@dataclass(frozen=True)
class MixtureSums:
    """The sufficient statistics of an E-step."""

    moments: Moments
    noise: float  # the noise's responsibilities, summed
    overlap: OverlapGraph


@dataclass(frozen=True)
class HistogramAxes:
    """Histograms to fill. Component k's rows go to those of entries starts[k]:starts[k + 1].

    A row lands in bin floor(coordinates · axes[histogram] + offset), if there is such a bin.
    """

    axes: ndarray  # (histograms, directions)
    starts: ndarray
    histogram: ndarray  # (entries,)
    offset: ndarray  # (entries,)


class Projection(PassSet):
    """Each component's rows, as coordinates about its centre along some directions."""

    @combined_by(adding)
    def scatter(self) -> ndarray:
        """Each component's sum of z zᵀ, where z is a row's coordinates followed by 1."""

    @combined_by(adding)
    def histograms(self, wanted: HistogramAxes) -> ndarray:
        """Counts of shape (histograms, AXIS_BINS)."""


class Passes(PassSet):
    """Rows, wherever they are held. Centres have the shape (centres, columns)."""

    shape: tuple[int, int]

    @combined_by(adding)
    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        """Sums over the rows with d² < radii2."""

    @combined_by(adding)
    def radial_histograms(self, centers: ndarray, outer2: ndarray) -> ndarray:
        """Rows in each bin of `radial_edges(outer2)`, as int64 of shape (centres, RADIAL_BINS)."""

    @combined_by(adding)
    def mean_shift_sums(self, centers: ndarray, radii2: ndarray) -> ndarray:
        """Over the rows with d² < radii2: the sums of x - centre, and last the count."""

    @combined_by(concatenating)
    def assign(self, mixture: Components) -> tuple[ndarray, ndarray]:
        """Each row's likeliest component (int32; the first, on a tie) and its nll (float32)."""

    @combined_by(adding)
    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        """Each row adds to its nearest centre, with weight exp(-d² / 2 sigma2), a finite scale."""

    @combined_by(adding)
    def mixture_sums(self, mixture: Components) -> MixtureSums:
        """The E-step: each row adds to its components, by their responsibilities."""

    @combined_by(concatenating)
    def mixture_owners(self, mixture: Components, cluster: ndarray) -> tuple[ndarray, ndarray]:
        """Each row's owner (int32), and the responsibility of the owner's whole cluster (float32).

        The owner is the likeliest component k, given as -1 - k if the noise's responsibility is
        over a half.
        """

    @combined_by(concatenating)
    def anchor_weights(self, anchors: Anchors) -> tuple[ndarray, ...]:
        """Each row's nearest anchors (int32) and their weights (float32), set after set, both of
        shape (rows, sets * NEAREST_ANCHORS).

        Within a set, weights sum to 1 and follow how much less an anchor's d² is than that of the
        farthest in the list. Those d² are measured in float64, so all backends agree on them.
        """

    @combined_by(concatenating)
    def nearest_anchors(self, anchors: Anchors, places: int) -> tuple[ndarray, ...]:
        """Each row's nearest anchors (int32) and their d² (float32), set after set, both of shape
        (rows, sets * places). A set needs only `places` anchors, which are at most TOP_K.
        """

    @combined_by(joining_scans)
    def scan(self, anchors: Anchors, quotas: Quotas) -> Scan:
        """The rows that the `quotas` ask for, by their nearest anchor in one set."""

    @combined_by(adding)
    def tip_counts(self, descent: Descent) -> ndarray:
        """The rows that reach each tip and are not noise, as int64."""

    @combined_by(concatenating)
    def place(self, descent: Descent, cut: Cut) -> tuple[ndarray, ...]:
        """Each row's label (int32), membership (float32), leaf (int32) and outlier score (float32).

        Noise has -1 for its label and leaf. A remoteness of r gives a score of r / (1 + r).
        """

    @combined_by(keeping_as(Projection))
    def project(self, mixture: Components, directions: ndarray) -> Projection:
        """The rows by owner, without the noise. `directions` is (columns, directions)."""


@dataclass(frozen=True)
class Overlaps:
    """The rows that anchors share. Two anchors' edge sums the products of their weights, and is
    dropped if it is under the `lightest` of both.
    """

    nearest: ndarray  # as `Passes.anchor_weights` gives them
    weights: ndarray
    lightest: ndarray  # (anchors,) float32


class HeldRows(Passes):
    """Rows that this rank holds whole, and the sums that only such a rank can make."""

    def take(self, indices: ndarray) -> ndarray:
        """Copy the given rows to the host."""

    def group_means(self, group: ndarray, count: int) -> ndarray:
        """The float32 mean of each of so many groups, or 0 if it is empty. `group` has one or more
        for each row, and -1 for none. Rows are added in order and in float64, so backends agree.
        """

    def edges(self, overlaps: Overlaps, first: int, last: int) -> csr_array:
        """Those of the anchors from `first` up to `last`, as float32."""


Spread = Callable[[ndarray], HeldRows]  # puts some points where passes can run on them


def as_float32(values: ndarray) -> ndarray:
    """A fresh C-ordered float32 copy, which is all that the kernels accept."""
    return np.array(values, dtype=np.float32, order="C")


def counting_cut(descent: Descent) -> Cut:
    """Each tip is a leaf and a cluster, and no membership needs a vote."""
    tips = np.arange(descent.tips, dtype=np.int32)
    return Cut(np.zeros_like(descent.start), tips, tips, np.full(len(tips), -1, np.float32))


def parting_forks(left: ndarray, first_tip: ndarray) -> ndarray:
    """Entry (k, t) is the left child of the highest fork between the tips t and t + 2^k. Two
    entries give that between any two tips, so a row can pass over the forks that part nothing.
    """
    lefts = left[left >= 0]
    table = np.zeros((max(len(lefts).bit_length(), 1), len(lefts) + 1), np.int32)
    table[0, first_tip[lefts + 1] - 1] = lefts
    for k in range(1, len(table)):
        table[k] = np.minimum(table[k - 1], np.roll(table[k - 1], -(1 << (k - 1))))
    return table


def unit_lengths(scales2: ndarray) -> ndarray:
    """A power of two near the root of each squared scale."""
    return np.ldexp(1.0, np.frexp(np.clip(scales2, 2.0**-100, 2.0**120))[1] // 2)


def component_lengths(mixture: Components) -> ndarray:
    """The `unit_lengths` of each component's mean d²."""
    return unit_lengths(mixture.centers.shape[1] / (2 * mixture.rate))


def scatter_from_steps(steps: ndarray, lengths: ndarray) -> ndarray:
    """`Projection.scatter`, from exact sums of coordinates in each component's unit length."""
    units = np.ones(steps.shape[:2])
    units[:, :-1] = lengths[:, None]
    return steps * (units[:, :, None] * units[:, None] / STEPS)


def radial_edges(outer2: ndarray) -> ndarray:
    """Each bin's upper edge in d², ascending to `outer2`. The first bin reaches down to zero."""
    steps = np.arange(RADIAL_BINS - 1, -1, -1, dtype=np.int32) << RADIAL_BIN_BITS
    return np.maximum(as_float32(outer2).view(np.int32)[:, None] - steps, 0).view(np.float32)
