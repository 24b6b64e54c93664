"""How many rows a cluster needs, and so how many the sample and the graph draw."""

import math
from typing import NamedTuple

from .config import Config

MIN_SAMPLE = 1 << 15  # a smaller one would save little time
GRAPH_ROWS = 1 << 15  # of it in the first graph: 32 to an anchor; more hardly change the graph
NARROW_VALUES, NARROW_ROWS = 1 << 23, 1 << 17  # narrow rows are cheap, so the graph takes more
SAMPLED_PER_CLUSTER = 16  # rows of the smallest cluster, so that a ball can settle in it
MIN_CLUSTER = 5  # fewer rows lie together by chance
CLUSTER_DIVISOR = 8  # clusters of √rows / 8 are sought, so the sample grows only as √rows
RARE_CLUSTER = 10  # rows of one that a search of all rows finds, however many those are
LOW_DIMENSION = 4.2  # an estimate under this may be of 3 dimensions, where valleys can be seen
SAMPLED_PER_COMPACT = 24  # rows; the sample grows if a cluster has under two thirds of these
SAMPLED_PER_NARROW = 96  # the same in few columns, where clusters may touch
MAX_GROWN_SAMPLE = 1 << 28  # values, which bounds its memory


class LeastSizes(NamedTuple):
    """Of a cluster, in rows of the input."""

    usual: int
    far: int  # of one that is far from all other rows


def min_cluster_size(n_rows: int, config: Config) -> int:
    return config.min_cluster_size or max(MIN_CLUSTER, math.isqrt(n_rows) // CLUSTER_DIVISOR)


def rare_cluster_size(min_size: int, config: Config) -> int:
    return config.min_cluster_size or min(min_size, RARE_CLUSTER)


def first_graph_rows(columns: int) -> int:
    return max(GRAPH_ROWS, min(NARROW_VALUES // columns, NARROW_ROWS))


def sample_size(n_rows: int, config: Config) -> int:
    sought = min(min_cluster_size(n_rows, config), math.sqrt(n_rows) / CLUSTER_DIVISOR)
    return min(n_rows, max(MIN_SAMPLE, int(SAMPLED_PER_CLUSTER * n_rows / sought)))
