"""Writes a result's HTML page."""

from ..io.atomic import Draft
from ..io.result_file import read_summary
from ..report.page import page
from .arguments import ReportArguments
from .outputs import check_output, print_lines


def report_job(job: ReportArguments) -> None:
    check_output(job.output, job.overwrite, job.result)
    text = page(read_summary(job.result))
    draft = Draft(job.output, lambda: job.overwrite)
    with draft.writing() as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")
    print_lines({"report": str(draft.path)})
