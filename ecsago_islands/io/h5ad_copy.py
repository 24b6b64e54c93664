"""Writes labels into a copy of the .h5ad file that they are for."""

import logging
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import h5py
import numpy as np
from numpy import ndarray

from ..readers.hdf5.cells import is_anndata
from ..utils.errors import InputError
from .hdf5 import TEXT, output_stream

log = logging.getLogger(__name__)

COLUMN = "ecsago"


def write_h5ad(path: Path, batches: Iterable[Mapping[str, ndarray]], source_path: Path) -> None:
    """The copy comes first, so that the reader's last check for a changed input covers it."""
    _check_copyable(source_path)
    shutil.copyfile(source_path, path)
    labels = np.concatenate([batch["labels"] for batch in batches])
    with output_stream(path, "r+") as stream, h5py.File(stream, "r+") as file:
        obs = file["obs"]
        if COLUMN in obs:
            log.info("%s has obs[%r] already, which the copy replaces", source_path, COLUMN)
            del obs[COLUMN]
        _write_categorical(obs, COLUMN, labels)
        order = np.asarray(obs.attrs.get("column-order", ())).astype(str).tolist()
        obs.attrs["column-order"] = np.array(list(dict.fromkeys([*order, COLUMN])), TEXT)


def _check_copyable(source: Path) -> None:
    refusal = f"an .h5ad output is a copy of one .h5ad input, and {source} is none"
    if not source.is_file() or not h5py.is_hdf5(source):
        raise InputError(refusal)
    with h5py.File(source, "r", locking=False) as file:
        if not is_anndata(file):
            raise InputError(refusal)

        def elsewhere(name: str, link: object) -> str | None:
            node = file[name] if isinstance(link, h5py.HardLink) else None
            spread = isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)
            return name if spread or isinstance(link, h5py.ExternalLink) else None

        if name := file.visititems_links(elsewhere):
            raise InputError(
                f"{name} in {source} refers to another file, so a copy would not be whole; "
                "write the labels to a .csv file instead"
            )


def _write_categorical(frame: h5py.Group, name: str, labels: ndarray) -> None:
    """As the AnnData that wrote the file does. The categories are the labels that occur, as text,
    with -1 and -2 last.
    """
    found, codes = np.unique(labels, return_inverse=True)
    negative = np.count_nonzero(found < 0)
    categories = np.roll(found, -negative).astype(str).astype(TEXT)
    codes = ((codes - negative) % len(found)).astype(np.int32)
    if frame.attrs.get("encoding-version") in (None, "0.1.0", b"0.1.0"):  # AnnData 0.7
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
