"""Takes what is given to the estimator."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ..config import Config
from ..preprocess.columns import Schema
from ..preprocess.stored import on_gpu
from ..preprocess.table import Table
from ..utils.errors import InputError
from .frame_reader import is_frame, numeric_part


def table_of(X: Any, config: Config, fitted: Schema | None = None) -> Table:
    """`fitted` are the columns that the clusters were found in, if X is to be labelled."""
    if on_gpu(X):
        from ..backends.cuda.loading import adopt

        return Table(adopt(X), "X")
    X, schema = numeric_part(X, fitted) if is_frame(X) else (X, None)
    try:
        kind = [np.float64, np.float32] if schema else "numeric"
        return Table(
            check_array(X, dtype=kind, ensure_all_finite=False, input_name="X"), "X", schema
        )
    except ValueError as error:
        raise InputError(str(error)) from error
