"""The anchor graph: its anchors and edges, its communities, and what counts as far from it."""
