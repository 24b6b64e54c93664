"""Takes what is given to the estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ..config import Config
from ..preprocess.columns import Request, Schema
from ..preprocess.sparse import SparseRows, is_sparse, mean_entries, sparse_rows
from ..preprocess.stored import StoredRows, Values, on_gpu
from ..preprocess.table import Table
from ..utils.errors import InputError
from .arrays import Entry, array_table, check_sparse, choose_array
from .frames import is_frame, numeric_part
from .hdf5.cells import default_matrix


def table_of(X: Any, config: Config, fitted: Schema | None = None) -> Table:
    """`fitted` are the columns that the clusters were found in, if X is to be labelled."""
    request = Request(Config(), fitted, config) if fitted else Request(config)
    if hasattr(X, "obsm") and hasattr(X, "var_names"):
        return _anndata_table(X, request)
    if on_gpu(X):
        from ..backends.cuda.loading import adopt

        return Table(adopt(X), "X")
    if is_sparse(X) and on_gpu(getattr(X, "data", None)):
        X = X.get()
    X, schema = numeric_part(X, fitted) if is_frame(X) else (X, None)
    try:
        kind = [np.float64, np.float32] if schema else "numeric"
        X = check_array(X, "csr", dtype=kind, ensure_all_finite=False, input_name="X")
    except ValueError as error:
        raise InputError(str(error)) from error
    if is_sparse(X):  # as a DataFrame of sparse columns has become
        check_sparse("X", request)
    return Table(X, "X", schema)


def _anndata_table(cells: Any, request: Request) -> Table:
    """The same matrix as of its file, with the genes as the columns' names."""
    matrices = {f"obsm/{name}": matrix for name, matrix in cells.obsm.items()}
    matrices |= {f"layers/{name}": matrix for name, matrix in cells.layers.items() if name}
    if not cells.isbacked or "X" in cells.file:
        matrices = {"X": cells.X} | matrices
    entries = {
        name: Entry(matrix.shape, matrix.dtype, sparse=hasattr(matrix, "format"))
        for name, matrix in matrices.items()
        if hasattr(matrix, "dtype") and not is_frame(matrix)
    }
    default = default_matrix(entries, request)
    name = choose_array(entries, request, "the AnnData", default, "pass one of its matrices")
    genes = () if name.startswith("obsm/") else list(map(str, cells.var_names))
    table = array_table(_values(matrices[name]), f"{name} of the AnnData", request, genes)
    return replace(table, read_as={"dataset": name})


def _values(matrix: Any) -> Values:
    """A backed matrix stays in its file, unless it is CSC."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix)
    if on_gpu(matrix) or on_gpu(getattr(matrix, "data", None)):
        return _values(matrix.get())
    if is_sparse(matrix):
        return sparse_rows(matrix)
    if not hasattr(matrix, "format"):
        return StoredRows(lambda a, b: np.asarray(matrix[a:b]), matrix.shape, matrix.dtype)
    if matrix.format != "csr":
        return sparse_rows(matrix.to_memory())
    filled = mean_entries(len(matrix.group["data"]), matrix.shape[0])
    return SparseRows(lambda a, b: matrix[a:b], matrix.shape, matrix.dtype, row_values=filled)
