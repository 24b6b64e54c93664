"""Which of a folder's files are the input."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import h5py

from ..utils.errors import InputError
from .formats import PACKED, SUFFIXES, format_of

# Files of these formats are the input, whatever notes and tables lie beside them.
_LEADING = {"Parquet", "FCS"}
_TEXT = dict.fromkeys((".csv", ".tsv", ".tab"), "text") | dict.fromkeys((".txt", ".dat"), "notes")


@dataclass(frozen=True)
class Listing:
    folder: Path
    kind: str
    parts: list[Path]
    others: list[Path]

    def unchanged(self) -> bool:
        return _by_kind(self.folder)[self.kind] == self.parts

    def would_take(self, path: Path) -> bool:
        """Whether a new table at `path` would become part of the input, or put it in doubt."""
        folder, place = self.folder.resolve(), path.parent.resolve() / path.name
        inside = place.is_relative_to(folder) and _visible(place, folder)
        return inside and (self.kind not in _LEADING or _kind_by_name(path) in _LEADING)


def list_folder(folder: Path) -> Listing:
    found = _by_kind(folder)
    kinds = found.keys() & _LEADING or found.keys() - {"", "notes"} or found.keys() - {""}
    if not kinds:
        raise InputError(f"{folder} is a folder with no Parquet files in it, nor other tables")
    kind, *rivals = sorted(kinds)
    if rivals:
        raise InputError(
            f"{folder} holds files of several formats, such as {found[kind][0]} and "
            f"{found[rivals[0]][0]}; name the files to read"
        )
    parts = found.pop(kind)
    return Listing(folder, kind, parts, sorted(file for rest in found.values() for file in rest))


def listings(inputs: Iterable[Path]) -> list[Listing]:
    """Of those inputs that are readable folders of tables. The reader explains the others."""
    found = []
    for path in inputs:
        with suppress(OSError, InputError):
            found += [list_folder(path)] if path.is_dir() else []
    return found


def files_among(inputs: Iterable[Path]) -> list[Path]:
    inputs = list(inputs)
    return inputs + [part for listing in listings(inputs) for part in listing.parts]


def _by_kind(folder: Path) -> defaultdict[str, list[Path]]:
    """In the order of their names, where numbers count as such: part 10 follows part 9."""

    def order(file: Path) -> list[object]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split("([0-9]+)", str(file)))]

    found = defaultdict(list)
    files = (file for file in folder.rglob("*") if _visible(file, folder) and file.is_file())
    for file in sorted(sorted(files), key=order):
        found[_kind(file)].append(file)
    return found


def _visible(file: Path, folder: Path) -> bool:
    return not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)


def _kind(file: Path) -> str:
    """Empty for no table. A damaged file goes by its name, so that it is refused, not missed."""
    kind = format_of(file)
    if kind == "HDF5" and _is_ours(file):
        return ""
    return _kind_by_name(file) if kind in ("text", "npz") else kind  # many formats are zipped


def _kind_by_name(file: Path) -> str:
    name = Path(file.name.lower())
    text = Path(name.stem).suffix if name.suffix in PACKED else name.suffix
    return SUFFIXES.get(name.suffix) or _TEXT.get(text, "")


def _is_ours(file: Path) -> bool:
    """Whether it is a result or a checkpoint."""
    with suppress(OSError), h5py.File(file, "r", locking=False) as opened:
        versioned = "format_version" in opened.attrs or "checkpoint_version" in opened.attrs
        return versioned and "package_version" in opened.attrs
    return False
