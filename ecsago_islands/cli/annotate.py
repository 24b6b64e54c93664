"""Adds to a finished run what the report and the tables show of it. Every rank takes part."""

from dataclasses import replace

from ..analysis import gathering
from ..analysis.tally import Tally
from ..parallel.communicator import Communicator
from ..readers.table.record import Table
from ..results.record import Result


def annotated(table: Table, result: Result, tally: Tally, comm: Communicator) -> Result:
    """Only rank 0's `tally` has seen the labels, and only its result gets the annotations."""
    if comm.rank == 0:
        result = replace(result, annotations=tally.annotations())
    rows = comm.on_root(lambda: gathering.noted_rows(result))
    first, share = table.share(comm.rank, comm.size)
    with comm.collective_errors():
        part = gathering.read_part(table, rows[(rows >= first) & (rows < first + len(share))])
    parts = list(comm.collect_values(part))
    with comm.collective_errors():
        if comm.rank == 0:
            result = replace(result, annotations=gathering.annotations(table, result, parts))
    return result
