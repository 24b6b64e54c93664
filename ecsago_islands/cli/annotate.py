"""Adds to a finished run what only the report needs. Every rank takes part."""

from dataclasses import replace

from ..io.result import Result
from ..parallel.communicator import Communicator
from ..parallel.devices import choose_device
from ..preprocess.table import Table
from ..report.tally import Tally, is_annotated


def annotated(table: Table, result: Result, tally: Tally, comm: Communicator) -> Result:
    """Only rank 0's `tally` has seen the labels, and only its result gets the annotations."""
    if not (is_annotated(table) or table.ids):
        return result
    from ..report import gathering  # which loads SciPy's sparse matrices

    device = choose_device(result.config, comm)
    wanted = comm.on_root(lambda: gathering.wanted_rows(table, result, tally))
    first, share = table.share(comm.rank, comm.size)
    drawn, shown = (rows[(rows >= first) & (rows < first + len(share))] for rows in wanted)
    with comm.collective_errors():
        part = gathering.read_part(table, result, drawn, shown, device)
    parts = list(comm.collect_values(part))
    with comm.collective_errors():
        if comm.rank == 0:
            result = replace(result, annotations=gathering.annotations(table, result, tally, parts))
    return result
