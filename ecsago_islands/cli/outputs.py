"""What the commands have in common: guarding their output files, and summing up."""

import os
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from numpy import ndarray

from ..readers.folders import files_among, listings
from ..results.annotation_checks import check_annotations
from ..results.record import Result
from ..results.result_file import FORMAT, read_summary
from ..results.storage.atomic import Draft, check_writable
from ..results.storage.stored_file import refusing_damage
from ..utils.errors import InputError, WriteError
from .commands import ResultArguments

SIZES_SHOWN = 12
TWIN_SECONDS = 60  # an output this fresh may be from another task of the same launch


def check_output(output: Path, overwrite: bool, *inputs: Path) -> None:
    check_writable(output)
    check_no_input(output, inputs)
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists; add --overwrite, or choose another -o")


def check_no_input(output: Path, inputs: Iterable[Path]) -> None:
    if path := input_at(output, inputs):
        raise InputError(f"the output would replace the input {path}; choose another -o")


def check_outside(output: Path, inputs: Iterable[Path]) -> None:
    """For a table, which a later run would take for part of an input folder."""
    for listing in listings(inputs):
        if listing.would_take(output):
            raise InputError(
                f"{output} would count as a table of the input {listing.folder}; "
                "choose an -o outside that folder"
            )


def result_and_draft(job: ResultArguments, *inputs: Path) -> tuple[Result, Draft]:
    """For a command that makes one file from a result."""
    result = read_result(job)
    return result, new_draft(job, job.output, result, *inputs)


def read_result(job: ResultArguments) -> Result:
    result = read_summary(job.result)
    with refusing_damage(f"read {job.result}", FORMAT):
        check_annotations(result)
    return result


def at_level(result: Result, job: ResultArguments) -> Result:
    return result if job.clusters is None else result.at_level(job.clusters)


def new_draft(job: ResultArguments, output: Path, result: Result, *inputs: Path) -> Draft:
    """It replaces neither the command's inputs nor the run's."""
    check_no_input(output, inputs_of_run(result, job.result))
    by_twin = job.twins and output.exists() and output.stat().st_mtime > time.time() - TWIN_SECONDS
    check_output(output, job.overwrite or by_twin, *inputs, job.result)
    return Draft(output, lambda: job.overwrite, job.twins)


def inputs_of_run(result: Result, path: Path) -> list[Path]:
    """Where they were, and where they are if they have moved with the result at `path`."""
    names = [
        result.source.partition(" (and ")[0],
        *(result.sources.names if result.sources else ()),
    ]
    moved = (folder / name for name in names for folder in (Path(), path.parent))
    found = (*map(Path, result.input_paths), *moved)
    return [file for file in found if os.access(file, os.F_OK) and file.is_file()]


def input_at(path: Path, inputs: Iterable[Path]) -> Path | None:
    """The input file that writing to `path` would replace."""
    return next((file for file in files_among(inputs) if same_file(path, file)), None)


def same_file(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def listed(texts: list[str]) -> str:
    """One for each of the first clusters."""
    return "  ".join(texts[:SIZES_SHOWN] + ["..."] * (len(texts) > SIZES_SHOWN))


def tally(result: Result, sizes: ndarray, noise: int, skipped: int) -> dict[str, str]:
    """Counts of rows, in the result's clusters. A number that a merge left empty is no cluster."""
    rows, clusters = int(sizes.sum()) + noise + skipped, (result.sizes > 0).sum()
    lines = {"clusters": f"{clusters:,}", "sizes": listed([f"{size:,}" for size in sizes])}
    for name, count in (("noise", noise), ("skipped", skipped)):
        if count or name == "noise":
            lines[name] = f"{count:,} of {rows:,} rows ({count / rows:.1%})"
    return lines


def print_lines(lines: Mapping[str, str]) -> None:
    width = max(map(len, lines)) + 2
    try:
        print("\n".join(f"{name:{width}}{text}" for name, text in lines.items()), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes as it ends
        raise WriteError(f"the work is done, but its summary is lost: {error.strerror}") from None
