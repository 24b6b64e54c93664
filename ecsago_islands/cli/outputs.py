"""What the commands have in common: guarding their output files, and summing up."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from numpy import ndarray

from ..io.atomic import check_writable
from ..readers.folders import files_among
from ..utils.errors import InputError, WriteError

SIZES_SHOWN = 12


def check_output(output: Path, overwrite: bool, *inputs: Path) -> None:
    check_writable(output)
    if path := input_at(output, inputs):
        raise InputError(f"the output would replace the input {path}; choose another -o")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists; add --overwrite, or choose another -o")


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


def tally(sizes: ndarray, noise: int, skipped: int) -> dict[str, str]:
    rows = int(sizes.sum()) + noise + skipped
    lines = {"clusters": f"{len(sizes):,}", "sizes": listed([f"{size:,}" for size in sizes])}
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
