"""Hands out a text file in chunks of whole rows."""

import io
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TextIO

from ...utils.errors import InputError
from ...utils.limits import MOST_LINE
from ..foreign import check_text
from . import source

log = logging.getLogger(__name__)

JUDGED_CHARACTERS = 1 << 20  # in deciding whether it is a table
MOST_QUOTED_LINES = 1000  # that a chunk grows by, to reach the end of a quoted cell


@dataclass(frozen=True)
class Chunk:
    text: str
    path: Path
    line: int  # the number of its first line, from 1
    last: bool

    def from_line(self, line: int) -> "Chunk":
        if line <= self.line:
            return self
        lines = io.StringIO(self.text, newline="")
        size = sum(map(len, islice(lines, line - self.line)))
        return replace(self, text=self.text[size:], line=line)


def chunks(path: Path, encoding: str | None, assumed: str) -> Iterator[Chunk]:
    try:
        with source.open_text(path, encoding, assumed) as (stream, check_expansion):
            line, text = 1, _read(stream, path, 1).removeprefix("\ufeff")
            check_text(text[:JUDGED_CHARACTERS], path)
            garbled = "\ufffd" in text
            while True:
                following = _read(stream, path, next_line := line + count_line_ends(text))
                check_expansion()
                garbled |= "\ufffd" in following
                if len(following) < source.CHUNK // 8:  # it joins, so that a footer stays whole
                    break
                yield Chunk(text, path, line, False)
                line, text = next_line, following
            if garbled and not encoding:
                log.warning("%s is partly not valid %s; give --encoding", path, stream.encoding)
            yield Chunk(text + following, path, line, True)
    except InputError:
        raise
    except LookupError:
        raise InputError(f"--encoding {encoding} is unknown; try utf-8 or cp1252") from None
    except UnicodeError as error:
        raise InputError(f"cannot decode {path} ({error}); check --encoding") from None
    except Exception as error:  # each unpacking library has its own exceptions
        raise InputError(f"cannot read {path}: it is cut short or damaged ({error})") from None


def count_line_ends(text: str) -> int:
    lone_returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + lone_returns


def _read(stream: TextIO, path: Path, line: int) -> str:
    """CHUNK characters, and then whole lines until the quotes pair up."""
    parts = [stream.read(source.CHUNK)]
    if "\0" in parts[0]:
        raise InputError(f"{path} is not text, nor .npy, .npz, HDF5, Parquet, Arrow or FCS")
    quotes, room = parts[0].count('"') if '"' in parts[0] else 0, MOST_LINE // 2
    begun = len(parts[0]) - 1 - max(map(parts[0].rfind, "\r\n"))  # of the line that it ends in
    for _ in range(MOST_QUOTED_LINES):
        parts.append(stream.readline(MOST_LINE + 2))
        length, begun = begun + len(parts[-1].rstrip("\r\n")), 0
        if length > MOST_LINE:
            line += count_line_ends("".join(parts[:-1]))
            raise InputError(f"line {line} of {path} passes the limit of {MOST_LINE:,} characters")
        quotes, room = quotes + parts[-1].count('"'), room - len(parts[-1])
        if quotes % 2 == 0 or room < 0:
            break
    return "".join(parts)
