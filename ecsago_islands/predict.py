"""Labels new rows from a stored result, on one process. It needs no GPU and no MPI."""

from contextlib import closing
from dataclasses import replace

from .backends.factory import open_backend
from .io.result import Result
from .mixture.labelling import assembled, label_blocks
from .mixture.model import Labelling
from .parallel.devices import local_device
from .parallel.plan import block_rows
from .preprocess.preparation import check_complete, colocate, prepare
from .preprocess.table import Table
from .utils.threads import serial_blas


class Predictor:
    """Labels one batch of rows after another, on the result's backend if this machine has it."""

    def __init__(self, result: Result) -> None:
        backend = "auto" if result.config.backend == "cuda" else "cpu"
        self._result, self._device = result, local_device(replace(result.config, backend=backend))
        self._rows_done = 0  # so that an error can name a row of the whole input

    def __call__(self, table: Table) -> Labelling:
        table, device = colocate(table, self._device)
        if self._result.config.missing == "error":
            check_complete(table, self._rows_done, self._result.preparation)
        self._rows_done += table.shape[0]
        prepared = prepare(self._result.preparation, table, device.threads)
        backend = open_backend(prepared, device, block_rows(table.shape[1]))
        with closing(backend), serial_blas():
            return assembled(table.shape[0], label_blocks(backend, prepared, self._result.model))
