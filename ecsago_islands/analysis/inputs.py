"""The input of a finished run, read again for a command that needs its values."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..backends.device import Device
from ..backends.factory import open_backend
from ..parallel.communicator import Communicator
from ..preprocess.cleaning import SKIPPED
from ..preprocess.prepared import prepare
from ..readers.inputs import read_table
from ..readers.table.record import Table
from ..readers.table.sparse import row_values, subset
from ..results.record import Result
from ..utils.errors import InputError
from ..utils.notices import held_notices
from ..utils.threads import serial_blas

CHECKED_RUNS, RUN_ROWS, CHECKED_VALUES = 4, 64, 1 << 20
AGREEING = 0.9  # of the checked rows; another processor may round a few to other leaves


def read_again(inputs: Sequence[Path], result: Result, comm: Communicator) -> Table:
    """With the run's settings, and without the notices that the run gave. Every rank calls this."""
    with held_notices():
        table = read_table(inputs, result.config, comm)
    with comm.collective_errors():
        if table.shape[0] != result.rows:
            raise _another(table, f"it has {table.shape[0]:,} rows, and not {result.rows:,}")
        if table.schema.labels != result.schema.labels:
            raise _another(table, "its columns differ")
    return table


def check_same_rows(table: Table, result: Result, stored: ndarray, device: Device) -> None:
    """Other rows, or the same in another order, would reach other leaves than the `stored` ones."""
    length = min(RUN_ROWS, max(1, CHECKED_VALUES // row_values(table.values)), table.shape[0])
    starts = np.linspace(0, table.shape[0] - length, CHECKED_RUNS).astype(np.int64)
    rows = np.unique(starts[:, None] + np.arange(length))
    some = replace(table, values=subset(table.values, rows))
    prepared = prepare(result.preparation, some, 1, device.gpu_if_used)
    leaves = np.full(len(rows), SKIPPED)
    if prepared.shape[0]:
        with serial_blas():
            found = result.model.label(open_backend(prepared, replace(device, threads=1)))
        leaves[np.delete(np.arange(len(rows)), prepared.skipped)] = found.leaves
    if np.mean(leaves == stored[rows]) < AGREEING:
        raise _another(table, "its rows have other values, or another order")


def _another(table: Table, reason: str) -> InputError:
    return InputError(f"{table.source} is not the input that the result came from: {reason}")
