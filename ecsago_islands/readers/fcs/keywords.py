"""An FCS file's header and TEXT segments."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from ...utils.errors import InputError

VERSIONS = ("2.0", "3.0", "3.1", "3.2")
HEADER_BYTES = 58


@dataclass(frozen=True)
class Keywords:
    path: Path
    version: str
    data: tuple[int, int]  # the first and last byte of the events, as the header has them
    values: dict[str, str]  # by name, in lower case and without $
    after_empty: frozenset[str]  # the names that follow an empty value

    def get(self, name: str, default: str = "") -> str:
        return self.values.get(name) or default

    def __getitem__(self, name: str) -> str:
        if not (value := self.get(name)):
            raise InputError(f"{self.path} is damaged: it lacks the FCS keyword {name!r}")
        return value


def read_keywords(path: Path) -> Keywords:
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES).decode("ascii", "replace")
        if (version := header[3:6]) not in VERSIONS:
            raise InputError(f"{path} is FCS {version!r}; export it as FCS 3.1")
        first, last, *data = (int(header[at : at + 8].strip() or 0) for at in range(10, 42, 8))
        pairs = _segment(file, first, last)
        more = [int(dict(pairs).get(name) or 0) for name in ("beginstext", "endstext")]
        if 0 < more[0] < more[1] < path.stat().st_size and more[0] != first:
            pairs = _segment(file, *more) + pairs
    after_empty = (name for (_, value), (name, _) in pairwise(pairs) if not value)
    values = {name: value.strip() for name, value in pairs}
    return Keywords(path, version, (data[0], data[1]), values, frozenset(after_empty))


def _segment(file: BinaryIO, first: int, last: int) -> list[tuple[str, str]]:
    """A doubled delimiter stands for itself within a value. After a name, it is an empty value."""
    if not HEADER_BYTES <= first < last < file.seek(0, 2):
        raise ValueError("its keywords are not where the header says")
    file.seek(first)
    stored = file.read(last + 1 - first)
    mark = re.escape(stored[:1])
    pair = re.compile(b"([^%s]+)%s((?:[^%s]|%s%s)*)(?:%s|$)" % ((mark,) * 6))
    return [
        (
            _text(name).strip().lower().removeprefix("$"),
            _text(value.replace(stored[:1] * 2, stored[:1])),
        )
        for name, value in pair.findall(stored, 1)
    ]


def _text(stored: bytes) -> str:
    """FCS 3.1 asks for UTF-8, and earlier instruments write Latin-1."""
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return stored.decode("latin-1")
