"""The constants that shape the anchor graph and its levels, each with its reason.

docs/graph.md and docs/front.md describe the rules that use them.
"""

# ---- Linking by the anchor graph

GRAPH_ROWS = 1 << 15  # 32 to an anchor; with more, the graph hardly changes
ANCHOR_SETS = 4  # which make six pairs to measure agreement by
USUAL_ANCHORS = 1024  # in a set; for up to a few hundred clusters, more gain little
MIN_ANCHORS = 256  # where the mixture's clusters stand, and the graph only splits them
MAX_ANCHORS = 1 << 14  # bounds the time, which grows as their square
ANCHORS_PER_CLUSTER = 4  # in a set, at least, since a row leans on so many
ROWS_PER_ANCHOR = 3  # at least; with more, small inputs score less
LLOYD_ROUNDS = 2  # that move the anchors from single rows to local means
MIN_EDGE = 0.003  # of its lighter end's degree; lighter edges cost time and change no score
RESOLUTIONS = 1 / 32, 64  # the least and the greatest; the best lie from 1/16 to 32
WALK_STEPS = 3  # that membership looks ahead; with none, nearly every row would have 1
JUDGED_ROWS = 4096  # on which agreement and silhouettes are measured
SILHOUETTE_NOISE = 0.05  # is added to a silhouette, or chance would favour levels of fragments
TIED = 0.97  # merits this close are a tie; modularity joins small classes, so the finer wins
CLOUD_CUT = 0.68  # of a Gaussian's cut: single clouds have over 0.7, and real classes under 0.6
NEARNESS_ROWS = 1 << 17  # so that 10,000 clusters have some neighbours each
NEARNESS_PROBES = 256  # rows, whose median distance to a neighbour is then within a few percent
THINNING = 32  # leaves about one row of a cluster that is too small for the anchors
CLOUD_NEARNESS = 0.8  # of a Gaussian's; skewed and heavy-tailed clouds have 0.84 or more

# ---- Marks and warnings

SHARP_BEND = 3.0  # a level that gains this many times any finer one's misfit stands out
MARKED_APART = 1.1  # the least ratio of the effective counts of the first two marked levels
REPRODUCED = 0.85  # agreement from which a level inside the mixture's clusters is worth a mark
RESOLVING_ANCHORS = 10  # of each set in a cluster; with fewer, its rows all lean on others'
UNSTABLE = 0.8  # under this stability, two seeds agree at about 0.7
