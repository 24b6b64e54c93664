"""Takes what is given to the estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ..utils.errors import InputError
from .arrays import Entry, array_table, check_sparse, choose_array
from .embeddings import MARKED_ROWS, check_axes, embedding_of
from .frames import is_frame, numeric_part
from .hdf5.cells import default_matrix
from .table.columns import Request
from .table.record import Table
from .table.sparse import SparseRows, is_sparse, mean_entries, sparse_rows
from .table.stored import StoredRows, Values, on_gpu


def table_of(X: Any, request: Request) -> Table:
    if hasattr(X, "mod") and hasattr(X, "obsm"):
        raise InputError("X is a MuData; pass the AnnData of one modality, such as X['rna']")
    if hasattr(X, "obsm") and hasattr(X, "var_names"):
        return _anndata_table(X, request)
    if on_gpu(X):
        from ..backends.cuda.loading import adopt

        return Table(adopt(X), "X")
    if is_sparse(X) and on_gpu(getattr(X, "data", None)):
        X = X.get()
    X, schema = numeric_part(X, request.fitted) if is_frame(X) else (X, None)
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
    frames = {
        n: m.select_dtypes(["number", "bool"]) for n, m in matrices.items() if hasattr(m, "iloc")
    }
    entries = {
        name: Entry(matrix.shape, matrix.dtype, sparse=hasattr(matrix, "format"))
        for name, matrix in matrices.items()
        if name not in frames and hasattr(matrix, "dtype")
    }
    entries |= {n: Entry(f.shape, np.dtype(float), frame=True) for n, f in frames.items() if f.size}
    used = cells.uns.get("neighbors", {}).get("params", {}).get("use_rep")
    default = default_matrix(entries, request, used)
    name = choose_array(entries, request, "the AnnData", default, "pass one of its matrices")
    if name in frames:
        values, names = (
            _values(check_array(frames[name], ensure_all_finite=False)),
            frames[name].columns,
        )
    else:
        values, names = _values(matrices[name]), () if name.startswith("obsm/") else cells.var_names
    table = array_table(values, f"{name} of the AnnData", request, list(map(str, names)))
    fit = cells.uns.get("pca", {}).get("variance", cells.varm.get("PCs"))
    embedding = embedding_of(
        name, table.values, None if fit is None else np.asarray(fit)[:MARKED_ROWS]
    )
    table = replace(table, read_as={"dataset": name}, embedding=embedding)
    check_axes(table, request)
    return table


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
