"""Writes a result's HTML page."""

from ..io.atomic import atomically
from ..io.result_file import open_result, read_summary
from ..report.page import page
from .arguments import ReportArguments
from .outputs import check_output, print_lines


def report_job(job: ReportArguments) -> None:
    check_output(job.output, job.overwrite, job.result)
    with open_result(job.result) as file:
        result = read_summary(file)
    with atomically(job.output) as scratch:
        scratch.write_text(page(result), encoding="utf-8", errors="replace")
    print_lines({"report": str(job.output)})
