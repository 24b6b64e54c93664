"""Groups the mixture's components into clusters, and into coarser and finer levels."""
