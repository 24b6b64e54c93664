"""The ways in which an HDF5 file points elsewhere: links and virtual datasets."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import h5py

from ...utils.errors import InputError

MOST_NESTING = 16  # of virtual datasets within virtual datasets


def walk(file: h5py.File) -> Iterator[tuple[str, h5py.HLObject | None]]:
    """Every group and dataset once, under its shortest name. A dangling link gives None."""
    seen, groups = {file["/"]}, deque([("", file)])
    while groups:
        prefix, group = groups.popleft()
        for name in group:
            node = _target(group, name)
            if node is None or node not in seen:
                seen.add(node)
                yield prefix + name, node
                if isinstance(node, h5py.Group):
                    groups.append((f"{prefix}{name}/", node))


def follow(group: h5py.Group, name: str, path: Path) -> h5py.HLObject:
    """What a name stands for, in this file or in another."""
    if (node := _target(group, name)) is not None:
        return node
    link = group.get(name, getlink=True)
    if isinstance(link, h5py.HardLink):
        raise InputError(f"cannot read {path}: {name} is damaged")
    place = f" in {link.filename}" if isinstance(link, h5py.ExternalLink) else ""
    raise InputError(f"{name} in {path} links to {link.path}{place}, which cannot be opened")


def stored_parts(dataset: h5py.Dataset, path: Path, depth: int = 0) -> Iterator[h5py.Dataset]:
    """The datasets that hold the values. HDF5 itself would read a missing one as fill values."""
    if not dataset.is_virtual:
        yield dataset
        return
    if depth == MOST_NESTING:
        raise InputError(f"the virtual dataset {dataset.name} in {path} is made of itself")
    settings = dataset.id.get_create_plist()
    sources = {
        (settings.get_virtual_filename(i), settings.get_virtual_dsetname(i))
        for i in range(settings.get_virtual_count())
    }
    for file_name, name in sorted(sources):
        pattern = _filled(file_name + name, 0) != _filled(file_name + name, 1)
        try:
            for block in count() if pattern else [0]:
                source = _source_path(_filled(file_name, block), Path(dataset.file.filename))
                with h5py.File(source, "r", locking=False) as file:
                    yield from stored_parts(file[_filled(name, block)], path, depth + 1)
        except (OSError, KeyError):
            if not pattern:  # with one, the dataset ends where its sources do
                raise InputError(
                    f"the virtual dataset {dataset.name} in {path} takes values from {name} in "
                    f"{path if file_name == '.' else file_name}, which cannot be opened"
                ) from None


def files_of(node: h5py.HLObject, path: Path) -> Iterator[Path]:
    """The files that hold a dataset, or the datasets in a group."""
    members = (_target(node, name) for name in node) if isinstance(node, h5py.Group) else [node]
    for dataset in (member for member in members if isinstance(member, h5py.Dataset)):
        yield Path(dataset.file.filename)
        for part in stored_parts(dataset, path):
            yield (owner := Path(part.file.filename))
            prefix = os.environ.get("HDF5_EXTFILE_PREFIX", "")
            folder = Path(prefix.replace("${ORIGIN}", str(owner.parent)))
            yield from (folder / name for name, _, _ in part.external or ())


def _filled(pattern: str, block: int) -> str:
    return "%".join(part.replace("%b", str(block)) for part in pattern.split("%%"))


def _target(group: h5py.Group, name: str) -> h5py.HLObject | None:
    try:
        return group[name]
    except (KeyError, OSError, RuntimeError):  # the last, for links that form a circle
        return None


def _source_path(name: str, owner: Path) -> Path:
    """Where HDF5 finds the source of a virtual dataset in the file `owner`."""
    if name == ".":
        return owner
    given = Path(name)
    if given.is_absolute() and given.exists():
        return given
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(owner.parent))
    folders = [*filter(None, prefixes.split(":")), owner.parent, ".", owner.resolve().parent]
    places = (Path(str(folder), given.name if given.is_absolute() else given) for folder in folders)
    return next((place for place in places if place.exists()), given)
