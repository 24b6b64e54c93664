"""The passes in plain float64 NumPy. Slow and obvious: the other backends are checked on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import entr

from .device import Backend
from .passes import (
    AXIS_BINS,
    NEAREST_ANCHORS,
    NEGLIGIBLE,
    TOP_K,
    Anchors,
    BallSums,
    Components,
    Cut,
    Descent,
    HistogramAxes,
    MixtureSums,
    Moments,
    OverlapGraph,
    Overlaps,
    Projection,
    counting_cut,
    radial_edges,
)
from .searches import Searches


@dataclass(frozen=True)
class ReferenceProjection(Projection):
    coordinates: list[ndarray]  # of each component's rows

    def scatter(self) -> ndarray:
        extended = [np.column_stack([rows, np.ones(len(rows))]) for rows in self.coordinates]
        return np.array([z.T @ z for z in extended])

    def histograms(self, wanted: HistogramAxes) -> ndarray:
        counts = np.zeros((len(wanted.axes), AXIS_BINS), np.int64)
        for k, rows in enumerate(self.coordinates):
            for entry in range(*wanted.starts[k : k + 2]):
                histogram = wanted.histogram[entry]
                places = rows @ wanted.axes[histogram] + wanted.offset[entry]
                counts[histogram] += np.histogram(
                    places[places < AXIS_BINS], AXIS_BINS, (0, AXIS_BINS)
                )[0]
        return counts


class ReferenceBackend(Backend):
    def __init__(self, rows: ndarray) -> None:
        self.rows = np.asarray(rows, dtype=np.float64)
        self.shape = (rows.shape[0], rows.shape[1])

    def distances2(self, centers: ndarray) -> ndarray:
        """Squared distances, of shape (centres, rows)."""
        return cdist(centers, self.rows, "sqeuclidean")

    def take(self, indices: ndarray) -> ndarray:
        return self.rows[indices].astype(np.float32)

    def first_near(self, searches: Searches, radius2: float) -> ndarray:
        found = np.full(len(searches.queries), -1, np.int32)
        for start, ends in zip(
            searches.member_starts, pairwise(searches.query_starts), strict=False
        ):
            for i in range(*ends):
                others = self.rows[searches.members[start : start + searches.limits[i]]]
                near = np.square(others - self.rows[searches.queries[i]]).sum(axis=1) <= radius2
                found[i] = near.argmax() if near.any() else -1
        return found

    def with_rows(self, rows: ndarray) -> "ReferenceBackend":
        return ReferenceBackend(rows)

    def stretch(self, start: int, stop: int) -> "ReferenceBackend":
        return ReferenceBackend(self.rows[start:stop])

    def parts(self) -> Iterator["ReferenceBackend"]:
        yield self

    def ball_sums(self, centers: ndarray, radii2: ndarray) -> BallSums:
        d2 = self.distances2(centers)
        inside = d2 < radii2[:, None]
        return BallSums(inside.sum(axis=1), (d2 * inside).sum(axis=1))

    def radial_histograms(self, centers: ndarray, outer2: ndarray) -> ndarray:
        pairs = zip(np.sort(self.distances2(centers)), radial_edges(outer2), strict=True)
        below = np.array([np.searchsorted(d2, edges) for d2, edges in pairs], np.int64)
        return np.diff(below, prepend=0)

    def mean_shift_sums(self, centers: ndarray, radii2: ndarray) -> ndarray:
        inside = self.distances2(centers) < radii2[:, None]
        count = inside.sum(axis=1, keepdims=True)
        return np.hstack([inside @ self.rows - count * centers.astype(np.float64), count])

    def assign(self, mixture: Components) -> tuple[ndarray, ndarray]:
        nll = self.nlls(mixture)
        return nll.argmin(axis=0), nll.min(axis=0)

    def nearest_moments(self, centers: ndarray, sigma2: ndarray) -> Moments:
        d2 = self.distances2(centers)
        owned = d2.argmin(axis=0) == np.arange(len(centers))[:, None]
        return self._moments(owned * np.exp(-d2 / (2 * sigma2[:, None])), centers)

    def nlls(self, mixture: Components) -> ndarray:
        return mixture.offset[:, None] + mixture.rate[:, None] * self.distances2(mixture.centers)

    def responsibilities(self, mixture: Components) -> tuple[ndarray, ndarray]:
        """Of shape (components + 1, rows), with the noise last. Also each row's components,
        likeliest first.
        """
        nll = self.nlls(mixture)
        order = np.argsort(nll, axis=0, kind="stable")
        np.put_along_axis(nll, order[TOP_K:], np.inf, axis=0)
        nll = np.vstack([nll, np.full(self.shape[0], mixture.noise_nll)])
        excess = nll - nll.min(axis=0)
        weights = np.exp(-excess) * (excess < NEGLIGIBLE)
        return weights / weights.sum(axis=0), order

    def mixture_sums(self, mixture: Components) -> MixtureSums:
        responsibilities, order = self.responsibilities(mixture)
        moments = self._moments(responsibilities[:-1], mixture.centers)
        noise = responsibilities[-1].sum()

        rows, entropy = np.zeros((2, len(responsibilities), len(responsibilities)))
        if len(order) > 1:
            np.add.at(rows, tuple(np.sort(order[:2], axis=0)), responsibilities[-1] <= 0.5)
        for k, mine in enumerate(responsibilities):
            a, b = mine[mine > 0], responsibilities[k + 1 :, mine > 0]
            entropy[k, k + 1 :] = (entr(a) + entr(b) - entr(a + b)).sum(axis=1)
        pairs = np.nonzero(rows + entropy)
        return MixtureSums(
            moments, noise, OverlapGraph(pairs[0], pairs[1], rows[pairs], entropy[pairs])
        )

    def mixture_owners(self, mixture: Components, cluster: ndarray) -> tuple[ndarray, ndarray]:
        responsibilities, order = self.responsibilities(mixture)
        alike = cluster[:, None] == cluster[order[0]]
        return np.where(responsibilities[-1] > 0.5, ~order[0], order[0]), (
            responsibilities[:-1] * alike
        ).sum(axis=0)

    def anchor_weights(self, anchors: Anchors) -> tuple[ndarray, ndarray]:
        nearest, d2 = self.nearest_anchors(anchors, NEAREST_ANCHORS)
        d2 = d2.reshape(len(d2), anchors.sets, -1)
        lead = np.where(d2[..., :1] < d2[..., -1:], d2[..., -1:] - d2, 1)
        return nearest, (lead / lead.sum(axis=2, keepdims=True)).reshape(nearest.shape)

    def nearest_anchors(self, anchors: Anchors, places: int) -> tuple[ndarray, ...]:
        d2, sets = self._met_distances2(anchors), pairwise(anchors.starts)
        nearest = np.hstack(
            [a + np.argsort(d2[:, a:b], kind="stable")[:, :places] for a, b in sets]
        )
        return nearest, np.take_along_axis(d2, nearest, axis=1)

    def group_means(self, group: ndarray, count: int) -> ndarray:
        inside = (group.reshape(len(group), -1, 1) == np.arange(count)).sum(axis=1)
        return inside.T @ self.rows / np.maximum(inside.sum(axis=0), 1)[:, None]

    def edges(self, overlaps: Overlaps, first: int, last: int) -> csr_array:
        z = np.zeros((len(overlaps.nearest), len(overlaps.lightest)))
        np.put_along_axis(z, overlaps.nearest, overlaps.weights, axis=1)
        edges, lightest = z.T @ z, np.minimum.outer(overlaps.lightest, overlaps.lightest)
        return csr_array((edges * (edges >= lightest))[first:last].astype(np.float32))

    def tip_counts(self, descent: Descent) -> ndarray:
        return np.bincount(
            self.place(descent, counting_cut(descent))[0] + 1, None, descent.tips + 1
        )[1:]

    def place(self, descent: Descent, cut: Cut) -> tuple[ndarray, ...]:
        owner, membership = self.mixture_owners(descent.components, cut.family)
        likeliest, every = np.maximum(owner, ~owner), np.arange(self.shape[0])
        d2, far2 = self.distances2(descent.components.centers), descent.far2[likeliest]
        remoteness = d2[likeliest, every] / np.where(far2 > 0, far2, np.inf)
        tip = descent.first_tip[descent.start[likeliest]]
        if voters := descent.voters:
            nearest, weights = self.anchor_weights(voters.anchors)
            tips, first = voters.tip[nearest], nearest[:, ::NEAREST_ANCHORS]
            d2 = self.distances2(voters.anchors.centers)[first, every[:, None]]
            by_anchors = (np.maximum(d2, voters.floor2[first]) / voters.far2[first]).mean(axis=1)
            remoteness = np.where(far2 > 0, remoteness, by_anchors)
            rows = zip(descent.start[likeliest], tips, weights, strict=True)
            tip = np.array([_descend(descent, *row) for row in rows])
            held = (cut.label[tips] == cut.label[tip, None]) * weights * cut.depth[tips]
            membership *= np.where(cut.depth[tip] < 0, 1, held.sum(axis=1) / voters.anchors.sets)
        noise = descent.labels_noise & ((owner < 0) | (remoteness > 1))
        label, leaf = (np.where(noise, -1, table[tip]) for table in (cut.label, cut.leaf))
        return label, membership * (remoteness <= 1), leaf, remoteness / (1 + remoteness)

    def project(self, mixture: Components, directions: ndarray) -> ReferenceProjection:
        owner, _ = self.mixture_owners(mixture, np.zeros(len(mixture.centers)))
        offsets = (self.rows[owner == k] - center for k, center in enumerate(mixture.centers))
        return ReferenceProjection([offset @ directions for offset in offsets])

    def close(self) -> None:
        """Nothing is held."""

    def _met_distances2(self, anchors: Anchors) -> ndarray:
        """Of shape (rows, anchors), and infinite for an anchor that the row does not meet."""
        d2 = self.distances2(anchors.centers).T
        if routing := anchors.routing:
            cells = (self.distances2(routing.cells) + routing.bias[:, None]).argmin(axis=0)
            for row, cell in zip(d2, cells, strict=True):
                first, last = routing.bounds[cell, [0, -1]]
                row[np.setdiff1d(np.arange(len(row)), routing.listed[first:last])] = np.inf
        return d2

    def _moments(self, weights: ndarray, centers: ndarray) -> Moments:
        total, d2 = weights.sum(axis=1), (weights * self.distances2(centers)).sum(axis=1)
        return Moments(np.column_stack([weights @ self.rows - total[:, None] * centers, total, d2]))


def _descend(descent: Descent, node: int, tips: ndarray, weights: ndarray) -> int:
    low, high = descent.first_tip[node], descent.end_tip[node]
    while (left := descent.left[node]) >= 0:
        middle = descent.first_tip[left + 1]
        if (
            weights[(middle <= tips) & (tips < high)].sum()
            > weights[(low <= tips) & (tips < middle)].sum()
        ):
            node, low = left + 1, middle
        else:
            node, high = left, middle
    return low
