"""HDF5 files, and among them AnnData's .h5ad."""
