"""Labels new rows from a stored result. It needs no GPU and no MPI."""

from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy import ndarray

from .backends.device import Device
from .backends.factory import open_backend
from .backends.loading import copy_rows
from .mixture.model import Labelling
from .parallel.devices import local_device
from .parallel.plan import block_rows
from .preprocess.cleaning import check_complete
from .preprocess.prepared import colocate, prepare
from .readers.table.record import Table
from .results.record import Result
from .tree.exemplars import Exemplars
from .tree.labelling import assembled, label_blocks
from .utils.threads import serial_blas


class Predictor:
    """Labels batches of rows on a `device`, or else on the result's backend if that is here."""

    def __init__(self, result: Result, device: Device | None = None) -> None:
        backend = "auto" if result.config.backend == "cuda" else "cpu"
        self._result = result
        self._device = device or local_device(replace(result.config, backend=backend))

    def __call__(
        self, table: Table, exemplars: Exemplars | None = None, first: int = 0
    ) -> Labelling:
        """`first` is the number of its first row, for an error's message."""
        table, device = colocate(table, self._device)
        if self._result.config.missing == "error":
            check_complete(table, self._result.preparation.masked(table.values), first)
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
