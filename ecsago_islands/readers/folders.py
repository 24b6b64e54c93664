"""Which of a folder's files are the input."""

import json
import logging
import re
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import h5py

from ..utils.errors import InputError
from ..utils.notices import Notice
from .foreign import Foreign, logged_table, store_of
from .formats import PACKED, SUFFIXES, format_of

# The first of these classes that a folder has any files of is the input.
_LEADING = {"Parquet", "FCS"}
_CLASSES = _LEADING, {"text", "npy", "npz", "HDF5"}, {"Arrow"}, {"foreign"}, {"notes"}
_BY_SUFFIX = dict.fromkeys((".csv", ".tsv", ".tab"), "text")
_BY_SUFFIX |= dict.fromkeys((".txt", ".dat"), "notes")
_BY_SUFFIX |= dict.fromkeys((".jsonl", ".ndjson", ".svm", ".libsvm", ".orc", ".avro"), "foreign")


@dataclass(frozen=True)
class Listing:
    folder: Path
    kind: str
    parts: list[Path]
    notices: list[Notice]

    def unchanged(self) -> bool:
        try:
            return _by_kind(_walk(self.folder).files)[self.kind] == self.parts
        except InputError:
            return False

    def would_take(self, path: Path) -> bool:
        """Whether a new table at `path` would become part of the input, or put it in doubt."""
        place = path.parent.resolve() / path.name
        folders = {folder.resolve() for folder in (self.folder, *(p.parent for p in self.parts))}
        below = (place.relative_to(f) for f in folders if place.is_relative_to(f))
        inside = any(all(map(_is_visible, name.parts)) for name in below)
        return inside and (self.kind not in _LEADING or _kind_by_name(path) in _LEADING)


@dataclass
class _Walk:
    files: list[Path] = field(default_factory=list)
    stores: dict[Path, Foreign] = field(default_factory=dict)  # folders that no reader takes
    notices: list[Notice] = field(default_factory=list)


def list_folder(folder: Path) -> Listing:
    if root := table_root(folder):
        raise root[1].error(root[0])
    walk = _walk(folder)
    found = _by_kind(walk.files)
    kinds = next(filter(None, (found.keys() & kinds for kinds in _CLASSES)), set())
    if kinds <= {"notes"}:
        for store, foreign in walk.stores.items():
            raise foreign.error(store)
    if not kinds:
        raise InputError(f"{folder} is a folder with no Parquet files in it, nor other tables")
    kind, *rivals = sorted(kinds)
    if rivals:
        raise InputError(
            f"{folder} holds files of several formats, such as {found[kind][0]} and "
            f"{found[rivals[0]][0]}; name the files to read"
        )
    parts = found.pop(kind)
    doubtful = [*found["Arrow"], *found["foreign"], *walk.stores]  # these may be the real rows
    if others := doubtful or sorted(file for rest in found.values() for file in rest):
        count = len(walk.files) + len(walk.stores) - len(parts)
        text = f"left out {count} other files in the folder, such as {others[0]}"
        walk.notices.append((logging.WARNING if doubtful else logging.INFO, text))
    return Listing(folder, kind, parts, walk.notices)


def table_root(folder: Path) -> tuple[Path, Foreign] | None:
    """The table with a log that a folder is, or that it holds data of."""
    place = folder.resolve()
    while not (foreign := logged_table(place)):
        if "=" not in place.name and place.name != "data":
            return None
        place = place.parent
    return folder if place == folder.resolve() else place, foreign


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


def _walk(top: Path) -> _Walk:
    """Links are followed last, and only to what has not been reached, so no row counts twice."""
    walk, waiting, seen = _Walk(), deque([top]), set[Path]()
    above = set(top.resolve().parents)
    while waiting:
        path = waiting.popleft()
        if not path.exists():
            raise InputError(f"{path} is a link to {path.readlink()}, which does not exist")
        if (real := path.resolve()) in seen or real in above:
            text = f"left out {path}: it leads to {real}, which would repeat rows"
            walk.notices.append((logging.WARNING, text))
            continue
        seen.add(real)
        if path.is_file():
            walk.files.append(path)
        for entry in sorted(_entries(path, walk)) if path.is_dir() else ():
            (waiting.append if entry.is_symlink() else waiting.appendleft)(entry)
    return walk


def _entries(folder: Path, walk: _Walk) -> list[Path]:
    names = [entry.name for entry in folder.iterdir()]
    if foreign := logged_table(folder):
        raise foreign.error(folder)
    if "_temporary" in names:
        text = f"{folder} has a _temporary folder, so the job that writes it may not have ended"
        walk.notices.append((logging.WARNING, text))
    if "state.json" in names and "dataset_info.json" in names:
        return _saved_dataset(folder)
    if foreign := store_of(names):
        walk.stores[folder] = foreign
        names = [name for name in names if SUFFIXES.get(Path(name).suffix) == "HDF5"]
    return [folder / name for name in names if _is_visible(name)]


def _saved_dataset(folder: Path) -> list[Path]:
    """Hugging Face lists a dataset's files, and keeps caches of the same format beside them."""
    try:
        state = json.loads((folder / "state.json").read_bytes())
        files = [folder / entry["filename"] for entry in state["_data_files"]]
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{folder / 'state.json'} lists no data files; name them") from None
    if state.get("_indices_data_files"):
        raise InputError(f"{folder} keeps a selection of its rows; load it, and save_to_disk again")
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(f"{missing[0]} is missing, and the dataset's state.json lists it")
    return files


def _by_kind(files: Iterable[Path]) -> defaultdict[str, list[Path]]:
    """In the order of their names, where numbers count as such: part 10 follows part 9."""

    def order(file: Path) -> list[object]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split("([0-9]+)", str(file)))]

    found = defaultdict(list)
    for file in sorted(sorted(files), key=order):
        found[_kind(file)].append(file)
    return found


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "_"))


def _kind(file: Path) -> str:
    """Empty for no table. A damaged file goes by its name, so that it is refused, not missed."""
    kind = format_of(file)
    if kind == "HDF5" and is_ours(file):
        return ""
    return _kind_by_name(file) if kind in ("text", "npz") else kind  # many formats are zipped


def _kind_by_name(file: Path) -> str:
    name = Path(file.name.lower())
    text = Path(name.stem).suffix if name.suffix in PACKED else name.suffix
    return SUFFIXES.get(name.suffix) or _BY_SUFFIX.get(text, "")


def is_ours(file: Path) -> bool:
    """Whether it is a result or a checkpoint."""
    with suppress(OSError), h5py.File(file, "r", locking=False) as opened:
        versioned = "format_version" in opened.attrs or "checkpoint_version" in opened.attrs
        return versioned and "package_version" in opened.attrs
    return False
