"""Unpacks and decodes a text file, and hands it out in chunks of whole rows."""

import codecs
import io
import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import charset_normalizer
from xopen import xopen

from ...preprocess.columns import Request
from ...utils.errors import InputError
from ...utils.limits import MOST_LINE, check_expansion

log = logging.getLogger(__name__)

BLOCK = 1 << 22  # bytes read at a time
CHUNK = 1 << 23  # characters parsed at a time
MOST_QUOTED_LINES = 1000  # that a chunk grows by, to reach the end of a quoted cell
_NARROW_ENCODINGS = ["utf_8", "cp1252"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_OTHER_FORMATS = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "pickled, and that is never loaded",
    (b"\xd0\xcf\x11\xe0",): "an Excel workbook",
    (b'{"', b"[{", b"[["): "JSON",
    (b"%%MatrixMarket",): "a sparse matrix",
}
_LINE_END = re.compile(r"\n|\r(?=[^\n])")
_QUOTED = re.compile(r'("(?<!\w")[^"]*")')  # the inch mark of 5" opens no quote
_NO_QUOTED_RETURN = re.compile(r'(?:[^"]*+"[^"\r]*+")*+[^"]*+')


@dataclass(frozen=True)
class Chunk:
    text: str  # outside quotes, its lines end in \n
    path: Path
    line: int  # the number of its first line, from 1
    last: bool

    def from_line(self, line: int) -> "Chunk":
        skipped = max(0, line - self.line)
        rest = "".join(self.text.split("\n", skipped)[skipped:])
        return Chunk(rest, self.path, self.line + skipped, self.last)


def chunks(path: Path, request: Request) -> Iterator[Chunk]:
    text, line = "", 1
    for piece in _decoded(path, request):
        if "\0" in piece:
            raise InputError(f"{path} is not text, nor .npy, .npz, HDF5 or Parquet")
        start = text.rfind("\n") + 1
        start = text.rfind("\r", start) + 1 or start  # of the unfinished line
        text += piece
        if len(text) > start + MOST_LINE and not _LINE_END.search(text, start, start + MOST_LINE):
            line += len(_LINE_END.findall(text, 0, start + 1))
            raise InputError(f"line {line} of {path} passes the limit of {MOST_LINE:,} characters")
        while end := _end_of_chunk(text):
            chunk, text = Chunk(_normalised(text[:end]), path, line, False), text[end:]
            line += chunk.text.count("\n")
            yield chunk
    yield Chunk(_normalised(text), path, line, True)


def _end_of_chunk(text: str) -> int:
    """The end of the first row past CHUNK characters, or 0 if more text is needed.

    Some text always stays behind, so that a table's footer lies whole in the last chunk.
    """
    quotes, start = 0, 0 if '"' in text else CHUNK
    for count, line_end in enumerate(_LINE_END.finditer(text, CHUNK, len(text) - CHUNK // 8)):
        quotes, start = quotes + text.count('"', start, line_end.end()), line_end.end()
        if quotes % 2 == 0 or count == MOST_QUOTED_LINES or start > CHUNK + MOST_LINE // 2:
            return start
    return 0


def _normalised(text: str) -> str:
    """With no byte-order mark, and with Unix line ends outside quotes."""
    if "\r" in text:
        whole = '"' not in text or _NO_QUOTED_RETURN.fullmatch(text)
        parts = [text] if whole else _QUOTED.split(text)
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        parts[::2] = [newlines.decode(part, final=True) for part in parts[::2]]
        text = "".join(parts)
    return text.removeprefix("\ufeff")


def _decoded(path: Path, request: Request) -> Iterator[str]:
    """The encoding is found at the first block that is not plain ASCII, however late it comes."""
    given, warned = request.config.encoding, False
    try:
        decoder = _decoder(given, "strict") if given else None
        for block in _blocks(path):
            if decoder is None and (not block.isascii() or b"\0" in block):
                encoding = _find_encoding(block, path, request)
                decoder = _decoder(encoding, "replace")
            text = decoder.decode(block, final=not block) if decoder else block.decode()
            if not given and not warned and "\ufffd" in text:
                log.warning("some text in %s is not valid %s; give --encoding", path, encoding)
                warned = True
            yield text
    except UnicodeError as error:
        raise InputError(f"cannot decode {path} ({error}); check --encoding") from None


def _decoder(encoding: str, errors: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # refuses codecs that are not for text, such as hex
        return codecs.getincrementaldecoder(encoding)(errors)
    except LookupError:
        raise InputError(f"--encoding {encoding} is unknown; try utf-8 or cp1252") from None


def _find_encoding(block: bytes, path: Path, request: Request) -> str:
    # Tables are not prose, and scoring them as prose takes some UTF-8 for Windows-1252. So the
    # narrow encodings are scored on one byte, which leaves the first that decodes the block.
    wide = b"\0" in block
    match = charset_normalizer.from_bytes(
        block,
        steps=1,
        chunk_size=4096 if wide else 1,
        threshold=math.inf,
        cp_isolation=_WIDE_ENCODINGS if wide else _NARROW_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match and (match.bom or match.encoding == "utf_8"):
        return match.encoding
    encoding = match.encoding if match else "cp1252"
    earlier = request.earlier and request.earlier.encoding
    if earlier and not wide and not codecs.lookup(earlier).name.startswith("utf"):
        encoding = earlier
    name = "Windows-1252 (cp1252)" if encoding == "cp1252" else encoding
    log.warning("assuming that %s is in %s; if its text looks wrong, give --encoding", path, name)
    return encoding


def _blocks(path: Path) -> Iterator[bytes]:
    """The unpacked bytes, and then an empty block."""
    # Opened by its descriptor the file has no name, so xopen goes by its contents.
    with (
        path.open("rb") as named,
        open(named.fileno(), "rb", closefd=False) as file,
        xopen(file, "rb", threads=0) as stream,
    ):
        size = 0
        while block := _read_block(stream, path):
            for marks, kind in _OTHER_FORMATS.items():
                if not size and block.startswith(marks):
                    raise InputError(
                        f"{path} is {kind}; save a plain table as CSV, Parquet or .npy"
                    )
            size += len(block)
            check_expansion(size, file.tell(), path)
            yield block
        if file.read(1):
            raise InputError(f"{path} goes on after its packed data ends; unpack it first")
    yield b""


def _read_block(stream: BinaryIO, path: Path) -> bytes:
    """It ends in two ASCII bytes, so that no character of any UTF is cut in half."""
    try:
        block = stream.read(BLOCK)
        while not block[-2:].isascii() and len(block) < 2 * BLOCK and (more := stream.read(1024)):
            block += more
    except Exception as error:  # each unpacking library has its own exceptions
        raise InputError(f"cannot read {path}: it is cut short or damaged ({error})") from None
    return block
