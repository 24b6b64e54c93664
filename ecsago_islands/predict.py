"""Labels new rows from a stored result, on one process. It needs no GPU and no MPI."""

from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy import ndarray

from .backends.factory import open_backend
from .backends.loading import copy_rows
from .io.result import Result
from .mixture.exemplars import Exemplars
from .mixture.labelling import assembled, label_blocks
from .mixture.model import Labelling
from .parallel.devices import local_device
from .parallel.plan import block_rows
from .preprocess.cleaning import check_complete
from .preprocess.preparation import colocate, prepare
from .preprocess.table import Table
from .utils.threads import serial_blas


class Predictor:
    """Labels one batch of rows after another, on the result's backend if this machine has it."""

    def __init__(self, result: Result) -> None:
        backend = "auto" if result.config.backend == "cuda" else "cpu"
        self._result, self._device = result, local_device(replace(result.config, backend=backend))
        self._rows_done = 0  # so that an error can name a row of the whole input

    def __call__(self, table: Table, exemplars: Exemplars | None = None) -> Labelling:
        table, device = colocate(table, self._device)
        if self._result.config.missing == "error":
            check_complete(table, self._result.preparation.masked(table.values), self._rows_done)
        self._rows_done += table.shape[0]
        prepared = prepare(self._result.preparation, table, device.threads, device.gpu_if_used)
        backend = open_backend(prepared, device, block_rows(prepared.shape[1]))
        with closing(backend), serial_blas():
            blocks = label_blocks(backend, prepared, self._result.model, exemplars)
            return assembled(table.shape[0], blocks)


def prepared_rows(result: Result, table: Table) -> ndarray:
    """On the host, and all NaN where a row would be skipped."""
    table, device = colocate(table, local_device(replace(result.config, backend="cpu")))
    if result.config.missing == "error":
        check_complete(table, result.preparation.masked(table.values), 0)
    prepared = prepare(result.preparation, table, device.threads)
    rows = copy_rows(prepared, 0, np.empty(prepared.shape, np.float32), None)
    return np.insert(rows, prepared.gaps(0, len(rows))[1], np.nan, axis=0)
