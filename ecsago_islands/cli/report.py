"""Writes a result's HTML page."""

from ..io.atomic import Draft
from ..io.result_file import FORMAT, read_summary
from ..io.stored_file import refusing_damage
from ..report.annotations import check_annotations
from ..report.level import choose_level
from ..report.page import page
from ..utils.threads import serial_blas
from .arguments import ReportArguments
from .outputs import check_output, print_lines


def report_job(job: ReportArguments) -> None:
    check_output(job.output, job.overwrite, job.result)
    result = read_summary(job.result)
    with refusing_damage(f"read {job.result}", FORMAT):
        check_annotations(result)
    with serial_blas():
        text = page(choose_level(result, job.clusters))
    draft = Draft(job.output, lambda: job.overwrite)
    with draft.writing() as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")
    print_lines({"report": str(draft.path)})
