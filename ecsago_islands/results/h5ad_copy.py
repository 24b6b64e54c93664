"""Writes labels into a copy of the .h5ad file that they are for."""

import logging
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np
from numpy import ndarray

from ..readers.hdf5.cells import is_anndata
from ..utils.errors import InputError
from .storage.hdf5 import TEXT, output_stream

log = logging.getLogger(__name__)


def write_h5ad(
    path: Path,
    batches: Iterable[Mapping[str, ndarray]],
    source_path: Path,
    key: str,
    names: Sequence[str] = (),
) -> None:
    """The copy comes first, so that the reader's last check for a changed input covers it."""
    _check_copyable(source_path, key)
    shutil.copyfile(source_path, path)
    parts = [(batch["labels"], batch["membership"]) for batch in batches]
    labels, membership = map(np.concatenate, zip(*parts, strict=True))
    found, codes = np.unique(labels, return_inverse=True)
    negative = np.count_nonzero(found < 0)  # -2 and -1 go last
    found, codes = np.roll(found, -negative).tolist(), (codes - negative) % len(found)
    named = [dict(enumerate(names)).get(label) or str(label) for label in found]
    with output_stream(path, "r+") as stream, h5py.File(stream, "r+") as file:
        obs, added = file["obs"], [key, f"{key}_name", f"{key}_membership"]
        for column in filter(obs.__contains__, added):
            log.info("%s has obs[%r] already, which the copy replaces", source_path, column)
            del obs[column]
        _write_categorical(obs, added[0], list(map(str, found)), codes)
        _write_categorical(obs, added[1], named, codes)
        obs[added[2]] = membership
        if not _is_old(obs):
            obs[added[2]].attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        order = np.asarray(obs.attrs.get("column-order", ())).astype(str).tolist()
        obs.attrs["column-order"] = np.array(list(dict.fromkeys([*order, *added])), TEXT)


def _check_copyable(source: Path, key: str) -> None:
    refusal = f"an .h5ad output is a copy of one .h5ad input, and {source} is none"
    if not source.is_file() or not h5py.is_hdf5(source):
        raise InputError(refusal)
    with h5py.File(source, "r", locking=False) as file:
        if not is_anndata(file):
            raise InputError(refusal)

        if (
            key in ("", ".", "_index", "__categories", file["obs"].attrs.get("_index"))
            or "/" in key
        ):
            raise InputError(f"--key {key!r} cannot name a column of obs; choose another")

        def elsewhere(name: str, link: object) -> str | None:
            node = file[name] if isinstance(link, h5py.HardLink) else None
            spread = isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)
            return name if spread or isinstance(link, h5py.ExternalLink) else None

        if name := file.visititems_links(elsewhere):
            raise InputError(
                f"{name} in {source} refers to another file, so a copy would not be whole; "
                "write the labels to a .csv file instead"
            )


def _is_old(frame: h5py.Group) -> bool:
    """Whether AnnData 0.7 wrote it."""
    return frame.attrs.get("encoding-version") in (None, "0.1.0", b"0.1.0")


def _write_categorical(frame: h5py.Group, name: str, texts: list[str], codes: ndarray) -> None:
    """As the AnnData that wrote the file does. Equal `texts` make one category."""
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    categories, codes = (
        np.array([*places], TEXT),
        np.array([places[t] for t in texts], np.int32)[codes],
    )
    if _is_old(frame):
        kept = frame.require_group("__categories")
        kept.pop(name, None)
        kept[name], frame[name] = categories, codes
        kept[name].attrs["ordered"], frame[name].attrs["categories"] = False, kept[name].ref
        return
    group = frame.create_group(name)
    group["categories"], group["codes"], group.attrs["ordered"] = categories, codes, False
    kinds = {".": "categorical", "categories": "string-array", "codes": "array"}
    for member, kind in kinds.items():
        group[member].attrs.update({"encoding-type": kind, "encoding-version": "0.2.0"})
