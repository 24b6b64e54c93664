"""Writes a copy of a result with its clusters split, merged or named."""

from ..analysis.editing import Changes, edited, with_exemplars
from ..results.result_rows import ResultRows
from ..results.storage.atomic import check_space
from ..results.storage.suffixes import check_suffix
from .commands import EditArguments
from .outputs import listed, print_lines, result_and_draft, tally


def edit_job(job: EditArguments) -> None:
    before, draft = result_and_draft(job)
    check_suffix(job.output, "HDF5")
    result = edited(before, Changes(job.clusters, job.splits, job.merges, job.names))
    check_space(job.output, job.result.stat().st_size)
    result = with_exemplars(result, ResultRows(job.result, result).blocks("outlier_scores"))
    with draft.writing() as scratch:
        ResultRows(job.result, result).copy(scratch)

    lines = tally(result, result.sizes, result.noise, result.skipped)
    known = len(before.sizes) if job.clusters is None else len(result.sizes)
    if new := [f"{k} ({result.sizes[k]:,})" for k in range(known, len(result.sizes))]:
        lines["new"] = listed(new)
    print_lines(lines | {"result": str(draft.path)})
