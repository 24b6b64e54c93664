"""The constants that shape the anchor graph and its levels, each with its reason.

docs/graph.md and docs/front.md describe the rules that use them.
"""

# ---- Linking by the anchor graph

GRAPH_ROWS = 1 << 15  # 32 to an anchor; with more, the graph hardly changes
ANCHOR_SETS = 4  # which make six pairs to measure agreement by
MAX_ANCHORS = 1024  # in a set; twice as many cost twice as much and gain little
# Where the mixture's clusters stand, fewer anchors do: enough to split each cluster.
MIN_SIDE_ANCHORS, SIDE_ANCHORS_PER_CLUSTER = 256, 4
ROWS_PER_ANCHOR = 3  # at least; with more, small inputs score less
LLOYD_ROUNDS = 2  # that move the anchors from single rows to local means
MIN_EDGE = 0.003  # of its lighter end's degree; lighter edges cost time and change no score
RESOLUTIONS = tuple(2 ** (step / 2) for step in range(-10, 13))  # the best lie from 1/16 to 32
WALK_STEPS = 3  # that membership looks ahead; with none, nearly every row would have 1
JUDGED_ROWS = 4096  # on which agreement and silhouettes are measured
SILHOUETTE_NOISE = 0.05  # is added to a silhouette, or chance would favour levels of fragments
TIED = 0.97  # merits this close are a tie; modularity joins small classes, so the finer wins
CLOUD_CUT = 0.68  # of a Gaussian's cut: single clouds have over 0.7, and real classes under 0.6

# ---- Marks and warnings

SHARP_BEND = 3.0  # a level that gains this many times any finer one's misfit stands out
MARKED_APART = 1.1  # the least ratio of the effective counts of the first two marked levels
REPRODUCED = 0.85  # agreement from which a level inside the mixture's clusters is worth a mark
RESOLVING_ANCHORS = 10  # of each set in a cluster; with fewer, its rows all lean on others'
UNSTABLE = 0.8  # under this stability, two seeds agree at about 0.7
