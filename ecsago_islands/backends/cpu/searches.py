"""A matrix product rules out most of a group's members, and differences settle the rest."""

from concurrent.futures import Executor
from functools import partial

import numpy as np
from numpy import ndarray

from ...utils.geometry import squared_norms
from ...utils.jit import kernel
from ..searches import Searches

QUERIES, MEMBERS = 256, 2048  # in one product
GROUPS_AT_ONCE = 8


def first_near(rows: ndarray, searches: Searches, radius2: float, pool: Executor | None) -> ndarray:
    found, groups = np.full(len(searches.queries), -1, np.int32), len(searches.query_starts) - 1
    # What float32 can lose in a product and two norms, as a share of those norms.
    shrink = np.float32(1 - 2 * (rows.shape[1] + 8) * np.finfo(np.float32).eps)

    def search(group: int) -> None:
        members = searches.members[slice(*searches.member_starts[group : group + 2])]
        origin, (first, last) = rows[members[0]], searches.query_starts[group : group + 2]
        others = rows[members] - origin
        floors = shrink * squared_norms(others)
        for start in range(first, last, QUERIES):
            open_ = np.arange(start, min(start + QUERIES, last))
            for at in range(0, searches.limits[open_[-1]], MEMBERS):
                open_ = open_[(found[open_] < 0) & (searches.limits[open_] > at)]
                if not len(open_):
                    break
                own, some = (
                    rows[searches.queries[open_]],
                    slice(at, min(at + MEMBERS, searches.limits[open_[-1]])),
                )
                centred = own - origin
                bars = shrink * squared_norms(centred) - np.float32(radius2)
                places = _settle(
                    centred @ others[some].T,
                    floors[some],
                    bars,
                    searches.limits[open_] - at,
                    own,
                    rows,
                    members[some],
                    radius2,
                )
                found[open_] = np.where(places < 0, -1, at + places)

    def search_some(first: int) -> None:
        for group in range(first, min(first + GROUPS_AT_ONCE, groups)):
            search(group)

    list((pool.map if pool else map)(search_some, range(0, groups, GROUPS_AT_ONCE)))
    return found


@partial(kernel, fastmath={"reassoc", "contract"})
def _settle(
    products: ndarray,
    floors: ndarray,
    bars: ndarray,
    limits: ndarray,
    own: ndarray,
    rows: ndarray,
    members: ndarray,
    radius2: float,
) -> ndarray:
    found = np.full(len(own), -1, np.int32)
    for i in range(len(own)):
        for j in range(min(limits[i], len(floors))):
            if floors[j] + bars[i] <= products[i, j] + products[i, j]:
                d2 = 0.0
                for column in range(own.shape[1]):
                    d2 += (np.float64(own[i, column]) - rows[members[j], column]) ** 2
                if d2 <= radius2:
                    found[i] = j
                    break
    return found
