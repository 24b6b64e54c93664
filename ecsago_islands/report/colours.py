"""Gives clusters that are neighbours in the picture colours that are easy to tell apart."""

import numpy as np
from numpy import ndarray
from scipy.sparse import coo_array
from scipy.spatial import KDTree

GREY = "#b4b8bf"
PALETTE = (
    *("#2a6fdb", "#e8710a", "#1e9e5a", "#d6336c", "#7c2dbc", "#12b5c9", "#8c5a1e", "#e3c000"),
    *("#f58fd0", "#14306e", "#8fd130", "#8e0f1e", "#a99bff", "#0b5a42", "#e03be0", "#262626"),
)
LIKE = 0.2  # the distance in Oklab within which two colours are easily confused
UNLIKE = 8  # of many clusters, the first so many never share a colour
NEAR_DOTS, NEAR_CLUSTERS = 8, 8


def cluster_colours(points: ndarray, labels: ndarray, count: int) -> list[str]:
    """For `count` clusters, of which `points` shows some. No colour recurs while one is unused."""
    chosen = np.arange(count) % len(PALETTE)
    present, group = np.unique(labels[labels >= 0], return_inverse=True)
    if len(present) > 1:
        closeness = _closeness(points[labels >= 0], group).tocsr()
        likeness = np.exp(-2 * np.square(distances() / LIKE)) + (distances() < LIKE / 2)
        picks, used = np.full(len(present), -1), np.zeros(len(PALETTE))
        likeness = np.vstack([likeness, np.zeros(len(PALETTE))])  # for those with no colour yet
        for one in np.tile(np.arange(len(present)), 1 if count <= len(PALETTE) else 3):
            near = slice(*closeness.indptr[one : one + 2])
            cost = closeness.data[near] @ likeness[picks[closeness.indices[near]]]
            if count <= len(PALETTE):  # the first colours are the best, so use only those
                cost += np.where(used + (np.arange(len(used)) >= count), np.inf, 0)
            elif one < UNLIKE:
                others = np.delete(picks[:UNLIKE], one)
                cost[others[others >= 0]] = np.inf
            picks[one] = np.argmin(cost + 0.01 * used / (1 + used.mean()))
            used[picks[one]] += 1
        chosen[present] = picks
    return [PALETTE[number] for number in chosen]


def distances() -> ndarray:
    """Between the palette's colours, in Ottosson's Oklab."""
    rgb = np.array([list(bytes.fromhex(code[1:])) for code in PALETTE]) / 255
    to_cones = [[0.412, 0.536, 0.051], [0.212, 0.681, 0.107], [0.088, 0.282, 0.630]]
    to_lab = [[0.210, 0.794, -0.004], [1.978, -2.429, 0.451], [0.026, 0.783, -0.809]]
    lab = np.cbrt(rgb**2.2 @ np.transpose(to_cones)) @ np.transpose(to_lab)
    return np.linalg.norm(lab[:, None] - lab, axis=2)


def _closeness(points: ndarray, group: ndarray) -> coo_array:
    """Of each two groups: by the share of their dots that touch, and by their middles' rank."""
    sizes = np.bincount(group)
    middles = np.array([np.median(points[group == one], axis=0) for one in range(len(sizes))])
    dot, other, _ = _nearest(points, NEAR_DOTS)
    first, second, rank = _nearest(middles, NEAR_CLUSTERS)
    weights = np.append(1 / sizes[group[dot]], 1 / rank)
    pairs = np.append(group[dot], first), np.append(group[other], second)
    apart = pairs[0] != pairs[1]
    found = coo_array((weights[apart], (pairs[0][apart], pairs[1][apart])), (len(sizes),) * 2)
    return found + found.T


def _nearest(points: ndarray, count: int) -> tuple[ndarray, ndarray, ndarray]:
    """Pairs of a point and a neighbour, and the neighbour's rank from 1."""
    found = KDTree(points).query(points, min(count + 1, len(points)))[1][:, 1:]
    point, rank = np.indices(found.shape)
    return point.ravel(), found.ravel(), rank.ravel() + 1
