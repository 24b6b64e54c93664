"""Writes a result's HTML page."""

from ..arguments import ReportJob
from ..report.page import page
from ..results.atomic import atomically
from ..results.file import open_result, read_summary
from .outputs import check_output, print_lines


def report_job(job: ReportJob) -> None:
    check_output(job.output, job.overwrite, job.result)
    with open_result(job.result) as file:
        result = read_summary(file)
    with atomically(job.output) as scratch:
        scratch.write_text(page(result), encoding="utf-8", errors="replace")
    print_lines({"report": str(job.output)})
