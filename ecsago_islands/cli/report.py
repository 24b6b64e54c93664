"""Writes a result's HTML page."""

from ..io.result_file import FORMAT
from ..io.stored_file import refusing_damage
from ..io.suffixes import check_suffix
from ..report.annotations import check_annotations
from ..report.level import choose_level
from ..report.page import page
from ..utils.threads import serial_blas
from .arguments import ResultArguments
from .outputs import print_lines, result_and_draft


def report_job(job: ResultArguments) -> None:
    result, draft = result_and_draft(job)
    check_suffix(job.output, "HTML")
    with refusing_damage(f"read {job.result}", FORMAT):
        check_annotations(result)
    with serial_blas():
        text = page(choose_level(result, job.clusters))
    with draft.writing() as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")
    print_lines({"report": str(draft.path)})
