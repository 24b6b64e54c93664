"""CSV and its relatives, parsed by pyarrow. A doubtful file is refused rather than guessed at."""

import csv
import logging
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.csv

from ..errors import InputError
from .table import Table

log = logging.getLogger(__name__)

MISSING = [*pyarrow.csv.ConvertOptions().null_values, "None", " "]
NUMBER = r"(?i)^\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)\s*$"
# What people mean as a number: decimal commas, grouped digits, currency and percent signs.
DRESSED_NUMBER = "^[\\s$€£'(+\u2212-]*\\d[\\d\\s.,'\u00a0\u202f]*[\\s%$€£)]*$"
HEAD_LINES = 50


def read_delimited(path: Path) -> Table:
    delimiter, header = _layout(path)
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(autogenerate_column_names=not header, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(null_values=MISSING, strings_can_be_null=True),
        )
    except pyarrow.ArrowInvalid as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is not a rectangular table: {reason}") from None
    if not table.num_rows:
        raise InputError(f"{path} has a header but no rows")

    names = table.column_names if header else [str(n + 1) for n in range(table.num_columns)]
    numeric = [_is_numeric(*pair, path) for pair in zip(table.columns, names, strict=True)]
    if not any(numeric):
        raise InputError(f"{path} has no numeric column, with {delimiter!r} as the separator")
    if left_out := [name for name, kept in zip(names, numeric, strict=True) if not kept]:
        log.info("left out for holding no numbers: column %s", ", ".join(map(repr, left_out)))
    if names[0] == "" and numeric[0] and any(numeric[1:]):
        numeric[0] = False
        log.info("left out the unnamed first column, where pandas and R write row numbers")
    kept = np.flatnonzero(numeric).tolist()
    values = np.column_stack([table[i].cast("float64", safe=False).to_numpy() for i in kept])
    return Table(values, str(path), tuple(names[i] for i in kept) if header else ())


def _layout(path: Path) -> tuple[str, bool]:
    """The separator, and whether the first line is a header."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice((line for line in file if line.strip()), HEAD_LINES))
        if any("\0" in line for line in lines):
            raise UnicodeError
        if not lines:
            raise InputError(f"{path} is empty")
        splits = {mark: list(csv.reader(lines, delimiter=mark)) for mark in "\t;,"}
    except (UnicodeError, csv.Error):
        raise InputError(f"{path} is not .npy, .npz, HDF5, or CSV text in UTF-8") from None
    delimiter = next((mark for mark, rows in splits.items() if len(rows[0]) > 1), ",")
    first, *rest = splits[delimiter]

    def is_word(cell: str) -> bool:
        return cell not in MISSING and not re.match(NUMBER, cell)

    # A header has a word above a number, or is the 0, 1, 2... that pandas writes for no names.
    word_above_number = any(
        is_word(top) and re.match(NUMBER, cell)
        for row in rest
        for top, cell in zip(first, row, strict=False)
    )
    numbered = [cell for cell in first if cell]
    counts_up = len(numbered) > 1 and numbered == [str(n) for n in range(len(numbered))]
    if counts_up:
        log.info("taking the first line of %s, %s..., as its header", path, ",".join(first[:3]))
    return delimiter, word_above_number or counts_up or all(map(is_word, first))


def _is_numeric(column: pyarrow.ChunkedArray, name: str, path: Path) -> bool:
    """Whether to use a column. One that is mostly numbers but did not parse is an error."""
    if pyarrow.types.is_integer(column.type) or pyarrow.types.is_floating(column.type):
        return True
    if not (pyarrow.types.is_string(column.type) or pyarrow.types.is_binary(column.type)):
        return False

    def matching(pattern: str) -> np.ndarray:
        return pyarrow.compute.match_substring_regex(column, pattern).fill_null(False).to_numpy()

    present, plain = column.is_valid().to_numpy(), matching(NUMBER)
    if 2 * (plain | matching(DRESSED_NUMBER)).sum() <= present.sum():
        return False
    row = int((present & ~plain).argmax())
    raise InputError(
        f"column {name!r} of {path} holds numbers, but {column[row].as_py()!r} in data row "
        f"{row + 1} is not one. Write numbers like -1234.5, and leave missing cells empty."
    )
