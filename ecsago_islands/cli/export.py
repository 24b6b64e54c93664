"""Writes a result's tables into a folder: all of them, or none."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress

from ..analysis import inputs, tables
from ..analysis.editing import with_exemplars
from ..analysis.markers import markers, measured_columns
from ..backends.device import Device
from ..parallel.communicator import Communicator
from ..results.result_rows import ResultRows
from ..results.tables import WRITERS, Columns
from ..utils.errors import InputError
from .changed_input import blaming_changes
from .commands import ExportArguments
from .outputs import at_level, check_outside, new_draft, print_lines, read_result


def export_job(job: ExportArguments) -> None:
    folder, existed = job.output, job.output.exists()
    if not existed and folder.suffix.lower() in WRITERS:
        raise InputError(
            f"export writes a folder of tables, not {folder}; --format chooses their kind"
        )
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    try:
        with blaming_changes(job.inputs, Communicator()):
            _export(job)
    finally:
        with suppress(OSError):
            if not existed:
                folder.rmdir()  # only if nothing was written


def _export(job: ExportArguments) -> None:
    result = read_result(job)
    result.tree_model("export")
    result = with_exemplars(at_level(result, job))
    names = "clusters", "tree", "rows", "counts", *["markers"] * bool(job.inputs)
    paths = {name: job.output / f"{name}.{job.format}" for name in names}
    drafts = {name: new_draft(job, path, result, *job.inputs) for name, path in paths.items()}
    check_outside(paths["rows"], job.inputs)

    stored, table = ResultRows(job.result, result), None
    found: dict[str, Iterable[Columns]] = {}
    if job.inputs:
        table = inputs.read_again(job.inputs, result, Communicator())
        leaves = stored.whole("leaves")
        inputs.check_same_rows(table, result, leaves, Device("cpu"))
        measured = measured_columns(job.inputs, table, result)
        found["markers"] = markers(measured, result.labels_of(leaves), result)
    found |= {"clusters": [tables.clusters(result)], "tree": [tables.tree(result)]}
    found |= {"counts": [tables.counts(result, stored)], "rows": tables.rows(result, stored)}
    with ExitStack() as writing:
        for name, batches in found.items():
            WRITERS[f".{job.format}"](writing.enter_context(drafts[name].writing()), batches)
        if table:
            table.files.check()
    print_lines({name: str(draft.path) for name, draft in drafts.items()})
