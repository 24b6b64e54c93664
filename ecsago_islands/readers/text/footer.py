"""Drops the notes and totals that spreadsheets have under a table."""

import logging
import re
from dataclasses import replace
from itertools import pairwise

from .chunks import Chunk

log = logging.getLogger(__name__)

FOOTER_CHARACTERS = 1 << 20  # how much of the end is looked at


def without_footer(chunk: Chunk, delimiter: str) -> Chunk:
    """A note is a lone phrase after an empty row. Empty rows go only if they set a footer apart."""
    mark, text = re.escape(delimiter), chunk.text.rstrip("\x1a")
    empty = f"[{mark}\\s]*"
    note = f'("[^"]* [^"]*"|[^{mark}"]* [^{mark}"]*){empty}'
    total = f'(?i)"?(grand )?(totals?|sum|mean|average):?"?{mark}'
    end, found = len(text), False
    for line, above in pairwise(reversed(text[-FOOTER_CHARACTERS:].splitlines(keepends=True))):
        if not re.fullmatch(empty, line):
            is_note = len(line) < 1000 and re.fullmatch(note, line) and re.fullmatch(empty, above)
            label = re.match(total, line)
            is_total = label and sum(text.count(start + label[0]) for start in "\r\n") == 1
            if not (is_note or is_total):
                break
            log.info("skipped %r under the table in %s", line.strip()[:40], chunk.path)
            found = True
        end -= len(line)
    return replace(chunk, text=text[:end] if found else text)
