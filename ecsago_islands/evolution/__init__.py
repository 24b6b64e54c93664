"""Evolution on whole-population arrays. Nothing here knows of MPI or files."""
