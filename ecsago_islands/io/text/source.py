"""Opens a file as text, whatever its packing and its encoding."""

import io
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from charset_normalizer import CharsetMatch, from_bytes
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
    with io.FileIO(path) as file:
        file.name = ""  # with no extension to go by, xopen goes by the contents
        with xopen(io.BufferedReader(file), "rb", threads=0) as stream:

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
    # The library ranks its matches as prose, which a table is not. So rank them by their digits:
    # a wrong encoding either hides those, or makes more characters around them.
    matches = from_bytes(sample, cp_isolation=[*UNICODE, "cp1252"], threshold=math.inf)
    best = max(filter(_share_of_digits, matches), key=_share_of_digits, default=None)
    if best and (best.bom or best.encoding == "utf_8"):
        return best.encoding
    guess = best.encoding if best and best.encoding in UNICODE else assumed
    log.warning("assuming that %s is in %s; if its text looks wrong, give --encoding", path, guess)
    return guess


def _share_of_digits(match: CharsetMatch) -> float:
    """Line ends count as digits, so that text with no numbers has a share too."""
    text = str(match)
    return sum(map(text.count, "0123456789\r\n")) / max(len(text), 1)
