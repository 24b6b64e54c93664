"""Opens a file as text, whatever its packing and its encoding."""

import io
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from charset_normalizer import from_bytes
from xopen import xopen

from ...utils.limits import MOST_LINE, check_expansion

log = logging.getLogger(__name__)

BLOCK = 1 << 16  # bytes sampled at a time
CHUNK = 1 << 23  # characters parsed at a time
UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]

Check = Callable[[], None]  # refuses a file that has so far unpacked to too much


@contextmanager
def open_text(path: Path, encoding: str | None, assumed: str) -> Iterator[tuple[TextIO, Check]]:
    """With no `encoding` given, a file that is not Unicode is read in the `assumed` one."""
    with io.FileIO(path) as raw, io.BufferedReader(raw) as file:
        raw.name = ""  # with no extension to go by, xopen goes by the contents
        with xopen(file, "rb", threads=0) as stream:

            def check() -> None:
                check_expansion(stream.tell(), file.tell(), path)

            errors = "strict" if encoding else "replace"
            encoding = encoding or _encoding(_sample(stream, check), assumed, path)
            stream.seek(0)
            yield io.TextIOWrapper(stream, encoding, errors, newline=""), check


def _sample(stream: BinaryIO, check: Check) -> bytes:
    """The top of the file, and the first stretch that is not ASCII, however late it comes."""
    sample = stream.read(BLOCK)
    while len(sample) < MOST_LINE and (block := stream.read(BLOCK)):
        check()
        if not (sample.isascii() and block.isascii()):
            sample += block
            if sample[-2:].isascii():  # so it does not end within a character
                break
    return sample


def _encoding(sample: bytes, assumed: str, path: Path) -> str:
    # The library ranks its matches as prose, and then may prefer Windows-1252 to valid UTF-8.
    # So any Unicode match that shows a table goes first.
    matches = from_bytes(sample, cp_isolation=[*UNICODE, "cp1252"], threshold=math.inf)
    tables = {m.encoding: m for m in matches if m.bom or _looks_like_a_table(str(m))}
    name = next((name for name in UNICODE if name in tables), None)
    if name != "utf_8" and not (name and tables[name].bom):
        notice = "assuming that %s is in %s; if its text looks wrong, give --encoding"
        log.warning(notice, path, name or assumed)
    return name or assumed


def _looks_like_a_table(text: str) -> bool:
    """Characters of the wrong size or byte order give NULs, or hide the separators."""
    return "\0" not in text and any(mark in text for mark in "\n\r\t ,;")
