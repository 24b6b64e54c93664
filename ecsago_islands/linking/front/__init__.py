"""The front: the record of a run's levels, and the NSGA-II search that improves them."""
