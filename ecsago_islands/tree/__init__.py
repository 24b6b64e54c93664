"""The tree of clusters: how it is built, cut and read."""
