"""The constants that shape the answers of preset auto, each with its reason.

docs/auto.md describes the rules that use them. Constants that only guard arithmetic, memory or
speed stand beside their code.
"""

import math
from typing import NamedTuple

from .config import Config


class Valley(NamedTuple):
    """A valley in the density counts if it is both deep and unlikely to be chance."""

    ratio: float  # of its density to the peak's, at most
    z: float  # standard errors between the two, at least


# ---- Awkward values, which docs/awkward-data.md describes

LEAST_FILL = 2e9  # just under int32's extreme; a smaller number may well be meant
FILL_RATIO = 1e6  # to a column's other values, more than even a heavy tail leaps
MAX_SENTINELS = 3  # different ones at each end of a column; more are data
CODE_DISTANCE = 3.0  # widths of the other values; nearer, a value is just one more level
RARE_CODE_DISTANCE = 10.0  # from which a rare value is worth a pass to see whether it recurs
FLATTENING_DISTANCE = 100.0  # a value so far out leaves the others under 1% of the range
# Steps of its type by which a sum may be off. In a coarse type, a few steps may be meant.
ROUNDING_STEPS = {"float16": 2, "float32": 8, "float64": 16}
RESIDUE = 1e-4  # float32 leaves less than this when numbers of up to a few hundred cancel
RESIDUE_BITS = 8  # most such remainders need no more, and hardly any measurement needs so few

# ---- Tied values

TIE_PROBES = 1024  # rows that judge the columns; a fixed count gives one verdict at any size
GRID_REPEATS = 0.25  # where this share of the distinct rows recur, even a fine grid shows
MAX_CATEGORIES = 4  # a column with no more values may hold categories, which must stay apart
TAIL_SHARE = 0.05  # counts thin out to a rarer value at one end; categories and levels do not
ATOM_SHARE = 0.1  # of a column on one value among continuous ones; fewer make no sheet that shows
ATOM_REACH = 5.0  # times the distance to its near values; farther ones may be another cluster
NEIGHBORHOOD = 1 / 16  # of the rows: wider than any ball of the search, and narrower than a cluster
FINE_CELL = 1 / 8  # of a neighbourhood's radius; finer steps show in no distance
RESOLVING_ROWS = 64  # over the rows, is that share where they are few, and resolve less
COARSE_CELL = 1.5  # radii; noise of a wider step, as of a rare flag, would blur the clusters
CROSSING = (
    0.05  # of the steps between neighbours that chance would give; clusters have next to none
)
NARROW_CELL = 1 / 8  # of the step between categories, which leaves a clear gap
SPARSE_CELLS = 16  # sparse columns; more share as much noise, which would otherwise drown them

# ---- Piles of identical rows

PILE_EXCESS = 5.0  # times the usual row's copies, so that equal weights make no piles
MAJOR_PILE_SHARE, MIN_MAJOR_PILE = 0.02, 16  # so many copies are a pile, whatever is usual
PILE_PROBES = 256  # rows that show how far out a cluster's own rows lie
USUAL_ROWS = 0.98  # of those; a pile that is odder than all of these lies apart
PILE_MARGIN = 1.2  # times the median row's oddness, or every 50th pile of a tight cluster would
NARROW_PILE_MARGIN = 10.0  # over the columns, is added to 1 instead: in few, oddness varies widely
PILE_RADIUS2 = 0.05  # of the d² between neighbours, so that a pile takes few other rows
LONE_PILE_RADIUS2 = 2.0**-12  # of the d² between piles, where there is little else
MIN_OTHERS = 32  # rows; fewer cannot show what a cluster is like

# ---- Long clusters side by side

LONG_CLUSTER = 0.75  # a deviation of this share of their spacing; round components span longer ones
THIN_CLUSTER = 8.0  # times their thickness; noise and rows of blobs make stouter slabs
STAGGER = 6.0  # deviations between their middles, from which they lie end to end and part anyway
CHANCE_LEAN = 0.2  # of their thickness; a column that gains less from their length is left alone
SLAB_GAP = Valley(0.25, 4.0)  # clear beyond doubt, since distances are changed for it
LENGTHWISE_DIP = Valley(0.6, 4.0)  # a lesser one may still part clusters that shrinking would merge
BETWEEN_BEADS = Valley(0.92, 4.0)  # in the density of pairs; a smooth slab loses under 5%
MAX_SLABS = 20  # more have too few rows each to be told from the lines of a lattice
IN_SLABS = 0.75  # of the rows; with fewer, the slabs are only those that chance showed
MIN_SLAB = 20  # rows; fewer show nothing of their shape
THINNEST_SLAB = 0.01  # of their spacing; thinner ones are the values of a discrete column
CLUMPED = 0.3  # nats a direction under a Gaussian's entropy; an even spread lies 0.18 under

# ---- The sample, on which the search, EM and linking work

MIN_SAMPLE = 1 << 15  # a smaller one would save little time
GRAPH_ROWS = 1 << 15  # of it in the first graph: 32 to an anchor; more hardly change the graph
NARROW_VALUES, NARROW_ROWS = 1 << 23, 1 << 17  # narrow rows are cheap, so the graph takes more
KEEPING_COLUMNS = 128  # from here on, the CPU keeps a row's anchors, which are small beside it
SAMPLED_PER_CLUSTER = 16  # rows of the smallest cluster, so that a ball can settle in it
MIN_CLUSTER = 5  # fewer rows lie together by chance
CLUSTER_DIVISOR = 8  # clusters of √rows / 8 are sought, so the sample grows only as √rows
RARE_CLUSTER = 10  # rows of one that a search of all rows finds, however many those are
MAX_OUTLIERS = 4  # up to this many far rows are mistakes, and more are data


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


# ---- The search

POPULATION_FACTOR = 8  # times √sample: with the usual ball, a few individuals cover each row
MIN_POPULATION, MAX_POPULATION = 16, 1024  # enough to mate; few enough to compare all pairs
MAX_GENERATIONS = 60  # a bound only, as stalled restarts usually end the search sooner
MAX_MIGRANTS = 128  # bounds a message, and the work of admitting it
MIN_ISLAND = 32  # individuals, when islands divide the population; fewer hardly mate
BRIEF_SEARCH = 8  # divides the population where the graph or the waves will find the clusters
BRIEF_GENERATIONS = 7  # of that search: by default, until the first migrants arrive
NEIGHBOR_FACTOR = 0.5  # times √rows in a ball: more steadies a density, fewer fit a small cluster
MIN_NEIGHBORS = 8  # fewer give too noisy a density
NICHE_FACTOR = 4  # times the expected d² between two balls' means in one cluster
INITIAL_RATES = (0.2, 0.2, 0.6)  # crossover, mutation, mean shift; blind steps fail in many columns
MATING_POOL = 8  # the nearest of this many is likely to share the niche
MUTATION_STEP = 0.5  # of the scale s, so that most children stay inside their parent's ball

# ---- Very many clusters

FEW_CLUSTERS = 256  # up to this many, a population of 1,024 finds them by itself
CENSUS_PROBES = 256  # rows, which measure the growth of a ball to within 3%
CLUMP_CONTRAST = 1.35  # smooth rows stay under 1.2, and a lattice with gaps of 5 deviations has 1.4
DISTINCT_CONTRAST = 2.0  # from which clumps lie apart, whatever their shape
LEAST_GROWTH = 0.01  # of log d²; a radial histogram resolves no less
SMALL_CLUMP_EXCESS = 0.25  # of the jump's height, at the size of the small clumps
MIN_CLUMP = 7  # rows of the input; fewer are more likely near copies than a cluster
MIN_CLUMP_NEIGHBORS = 4  # rows in a ball, where clumps are too small for MIN_NEIGHBORS
SAMPLED_PER_CLUMP = 24  # rows; the sample grows if a clump has under two thirds of these
SAMPLED_PER_NARROW_CLUMP = 96  # the same in up to SPLIT_DIMENSIONS, where clumps may touch
MAX_GROWN_SAMPLE = 1 << 28  # values, which bounds its memory
CLUMP_DIVISOR = 3  # by default, clusters of this fraction of a small clump are kept
BALLS_PER_START = 2  # balls' worth of unexplained rows to a new individual: about one cluster
MIN_WAVE = 256  # individuals; fewer would cost as much
WAVE_STEPS = 1  # of mean shift; EM does the rest
SPENT_WAVE = 0.001  # of the sample; a wave that explains no more is the last
MANY_DROPPED, DROPPED_SHARE = 10, 0.01  # so many small clusters, with such a share, get a warning
MAX_NICHES = 1 << 17  # bounds the time and the memory of EM

# ---- Restarts

RESTART_PERIOD, RESTART_PHASE = 5, 2  # by default they come just after migrants arrive
RESTART_SETTLING = 3  # generations that a restarted individual needs to climb
RESTART_SHARE = 0.25  # of an island restarts even if no niche is crowded, so it keeps exploring
MIN_RESTARTS = 2  # one may find nothing by chance
STALLED = 1.05  # a restart that adds fewer density peaks than this ends the search
EXPLAINING_PROMINENCE = 2.0  # a less prominent niche is on a slope or in noise
PEAK_PROMINENCE = 16.0  # squared niche radii from any fitter niche; nearer ones share a cluster
YIELD_DISTANCE = 8.0  # squared niche radii within which a peer's fitter niche is the same one
MAX_ARCHIVE = 256  # migrants that an island remembers, which bounds a restart's work
SHELLS = 16  # of distance around a niche; rows farther out are all alike unexplained
EXPLAINED_CHANCE = 0.01  # of restarting inside a known niche: low, but some row must be drawn

# ---- EM

MAX_EM_ROUNDS = 40  # a bound for overlapping components, which converge slowly
FIRST_PRUNING = 2  # the round by which counts and variances come from the rows
FINAL_ROUNDS = 4  # without pruning, so that the last merges settle
CONVERGED = 1e-3  # a mean squared step, in variances, that no longer changes the labels
SETTLED = 1e-3  # of the components; among thousands, a few merge in every round
PRIOR_ROWS = 2.0  # that pull a variance towards its neighbours', so a small one cannot collapse
OWN_PRIOR_WEIGHT = 0.1  # of its own variance among those, so an isolated one keeps it

# ---- Noise

INITIAL_NOISE_SHARE = 0.1  # EM can shrink the noise, but cannot grow it from nothing
NOISE_CHECK_ROUND = 12  # late enough for the noise to have settled, early enough to start again
HARMLESS_NOISE_SHARE = 0.02  # false noise that took more rows may have hidden a sparse cluster
NOISE_PROBES = 1024  # uniform points, enough to estimate how far true noise would reach
CLEAR_NOISE_MARGIN = 3.0  # in log-density: a row this much likelier as noise is no cluster's tail
MIN_CLEAR_NOISE = 5  # fewer such rows are outliers, and no background
MIN_NOISE_REACH = 0.75  # of the far rows that uniform noise would have; tails have far fewer
FAR = 20.0  # times a component's mean d², beyond which a row is noise even with no background
BROAD_NOISE_OFFSET = 3.0  # deviations within which a wide component lies over the other rows
BROAD_NOISE_RATIO = 1.5  # of its variance to theirs; a cloud's chance pieces are nearly as wide

# ---- Pruning and splitting

BIC_FACTOR = 1.5  # plain BIC keeps components that only fit a cluster's shape
MERGED_OVERLAP = 0.1  # of the smaller one's rows; components that share fewer are not one
MIN_COUNT = 3.0  # rows; fewer give no variance
SPLIT_DIMENSIONS = 16  # in more, balls miss loose clusters, so components are tried as two
SPLIT_EM_ROUNDS = 3  # each turns the two halves further towards the long axis of their rows
MAX_SPLITS = 16  # rounds of splitting; each at most doubles the components

# ---- Linking by valleys

MAX_DIRECTIONS = 16  # that rows are projected on; scatter matrices grow as the square
SHRINKAGE = 0.4  # of a covariance towards a round one, since few rows estimate it badly
THIN_SHARE = 0.95  # of the local variance in three directions, where balls can see a valley
MAX_LINK_ROUNDS = 200  # a bound only, as groups about halve in number each round
WIDE_DIP_RATIO = 0.85  # a shallower dip between two groups is only their shape
TIED_DIP = Valley(0.7, 3.0)  # the flat tops of ratings and counts have more chance dips
THIN_DIP = Valley(0.85, 2.8)  # thin data has more components, and so more chance dips
GAP = Valley(0.3, 4.0)  # strict, as each edge is searched at many places and widths
CLUMP_GAP = 4.5  # deviations that part two clumps; pieces of one even spread lie under 4 apart
WIDE_GAP = 12.0  # deviations that part any two components, however few their rows
GAP_REACH = 6  # balls' worth of rows beside a gap; farther ones say nothing of it
BLOB_SADDLE = Valley(0.75, 2.0)  # against a blob's peak
LONG_SADDLE = Valley(0.7, 2.6)  # stricter, as a long shape has many places to sink by chance
EDGE_STOPS = (0.3, 0.5, 0.7)  # where an edge's density is measured; a valley may be off centre
PROBE_SHARE = 0.4  # of a component's rows in the ball that measures it, so that it fits inside
MIN_PROBE = 12  # rows in that ball; fewer could show no valley beyond chance
LONG_EXTENT = 40.0  # a group whose scatter is this many times its components' is a curve
LONG_EXTENT_IF_FLAT = 8.0  # one with no peak is no blob, so it counts as a curve sooner
FLAT = 2.0  # a peak under this many times the foot's density is none
PEAK, PLATEAU, FOOT = 0.15, 0.4, 0.7  # quantiles of a group's rows; the very densest is chance

# ---- Whether the mixture suits the rows

ROUND = 0.85  # of the columns vary alike in a round cluster: 0.95 or more if it is, else under 0.75
LOCALLY_ROUND = 0.5  # the same among near neighbours; generous, as a wrong yes costs only time
LOCALLY_THIN = 4.0  # dimensions; generous too, as the valley tests call 3 or fewer thin
MIN_LONE_SHARE = 0.01  # of rows as far from any other as uniform points are: a sign of noise
SUITABILITY_PROBES = 512  # rows whose neighbours are looked at
QUARTETS = 4096  # of rows, which measure a dimension to within 3%
