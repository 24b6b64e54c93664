"""The NSGA-II search over cuts of the tree."""
