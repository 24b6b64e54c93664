"""Clusterings from coarse to fine, found by NSGA-II among the groupings of the prototypes."""
