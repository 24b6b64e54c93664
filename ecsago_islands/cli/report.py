"""Writes a result's HTML page."""

import logging
from dataclasses import replace

from ..analysis.editing import with_exemplars
from ..report.level import Level
from ..report.old_level import old_level
from ..report.page import page
from ..report.samples import batch_warning
from ..results.record import Result
from ..results.result_rows import ResultRows
from ..results.storage.suffixes import check_suffix
from ..utils.threads import serial_blas
from .commands import ResultArguments
from .outputs import print_lines, result_and_draft

log = logging.getLogger(__name__)


def report_job(job: ResultArguments) -> None:
    result, draft = result_and_draft(job)
    check_suffix(job.output, "HTML")
    with serial_blas():
        level = _level(result, job) if result.tree else old_level(result, job.clusters)
        text = page(level, job.result)
    if warning := batch_warning(level):
        log.warning("%s", warning)
    with draft.writing() as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")
    print_lines({"report": str(draft.path)})


def _level(run: Result, job: ResultArguments) -> Level:
    result = run
    if job.clusters is not None:
        result = with_exemplars(run.at_level(job.clusters))
        result = replace(result, sample_labels=result.labels_of(run.sample_leaves))
        if not run.tree_model("this").edits and len(result.sizes) == len(run.sizes):
            result = run
    return Level(run, result, lambda: ResultRows(job.result, result).by_source())
