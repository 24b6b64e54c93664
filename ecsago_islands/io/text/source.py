"""Unpacks and decodes a text file, and hands it out in chunks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from ...utils.limits import MOST_LINE, check_expansion

CHUNK = 1 << 23  # characters
MOST_QUOTED_LINES = 1000  # that a chunk grows by, to reach the end of a quoted cell
_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ": lzma}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_FOREIGN = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "pickled, and that is never loaded",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook",
    (b'{"', b"[{", b"[["): "JSON",
    (b"%%MatrixMarket",): "a sparse matrix",
}
_OR_WINDOWS = "ecsago-islands-cp1252"


def _as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_OR_WINDOWS, _as_windows)


@dataclass(frozen=True)
class Chunk:
    text: str  # its lines end in \n alone
    line: int  # the number of its first, from 1
    last: bool


def chunks(path: Path, encoding: str | None) -> Iterator[Chunk]:
    with path.open("rb") as file:
        packing = next((p for mark, p in _PACKINGS.items() if file.peek().startswith(mark)), None)
        stream = packing.open(file) if packing else file
        start = stream.peek(4096)[:4096]
        for marks, kind in _FOREIGN.items():
            if start.startswith(marks):
                raise InputError(f"{path} is {kind}; save a plain table as CSV, Parquet or .npy")
        with _decoded(stream, start, encoding) as source:
            line, size = 1, 0
            try:
                text = _read(source, path, line)
                while text:
                    check_expansion(size := size + len(text), file.tell(), path)
                    lines = text.count("\n")
                    following = _read(source, path, line + lines)
                    yield Chunk(text.removeprefix("\ufeff"), line, not following)
                    text, line = following, line + lines
            except UnicodeError as error:
                raise InputError(f"cannot decode {path} ({error}); check --encoding") from None


def _decoded(stream: Any, start: bytes, encoding: str | None) -> io.TextIOWrapper:
    if encoding:
        try:
            return io.TextIOWrapper(stream, encoding)
        except LookupError:
            raise InputError(f"--encoding {encoding} is unknown; try utf-8 or cp1252") from None
    if marked := next((name for mark, name in _MARKS.items() if start.startswith(mark)), None):
        return io.TextIOWrapper(stream, marked)
    even, odd = start[::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 4:
        return io.TextIOWrapper(stream, "utf-16-be" if even > odd else "utf-16-le")
    return io.TextIOWrapper(stream, "utf-8", _OR_WINDOWS)


def _read(source: io.TextIOWrapper, path: Path, line: int) -> str:
    parts = [source.read(CHUNK)]
    if "\0" in parts[0]:
        raise InputError(f"{path} is not text, nor .npy, .npz, HDF5 or Parquet")
    quotes, room = parts[0].count('"'), MOST_LINE
    while len(parts) == 1 or (quotes % 2 and len(parts) < MOST_QUOTED_LINES and room > CHUNK / 2):
        parts.append(source.readline(MOST_LINE))
        quotes, room = quotes + parts[-1].count('"'), room - len(parts[-1])
        if len(parts[-1]) == MOST_LINE:
            line += "".join(parts[:-1]).count("\n")
            raise InputError(f"line {line} of {path} passes the limit of {MOST_LINE:,} characters")
    return "".join(parts)
