"""What a result file says of each row, a block at a time, and an edited copy of that file."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy import ndarray

from ..mixture.model import Labelling
from ..preprocess.cleaning import SKIPPED
from ..tree.labelling import Block
from .record import Result
from .result_file import FORMAT
from .storage.checksums import checksum, flattened, is_sealed, reseal, seal_of
from .storage.hdf5 import check_written, output_stream
from .storage.stored_file import refusing_damage
from .storage.validation import require
from .writing import summary_contents

BLOCK_ROWS = 1 << 21
NEAR_ROWS = 256  # IDs that are this close are read together
_OF_THE_CUT = "clusters", "prototypes", "edits"


class ResultRows:
    """Of a result with a tree. Labels are read from the leaves, at the cut of `result`."""

    def __init__(self, path: Path, result: Result) -> None:
        self._path, self._result, self._ids_checked = path, result, False
        with self._opened() as file:
            self.id_name: str | None = file["ids"].attrs["name"] if "ids" in file else None
            self._listed = json.loads(file.attrs.get("checksums", "{}"))

    def blocks(self, *names: str) -> Iterator[Block]:
        """With the leaves, the labels, and the arrays of those `names`. Trust them only once all
        are read, as their checksums come last.
        """
        result, sums = self._result, dict.fromkeys(("leaves", *names), 0)
        nodes = len(result.tree_model("this").tree.parent)
        for start in range(0, result.rows, BLOCK_ROWS):
            with self._opened() as file:
                arrays = {name: file[name][start : start + BLOCK_ROWS] for name in sums}
                sums = {name: checksum(arrays[name], before) for name, before in sums.items()}
                leaves = arrays["leaves"]
                sound = leaves.dtype.kind == "i" and SKIPPED <= leaves.min() <= leaves.max() < nodes
                require(sound, "/leaves holds impossible values")
            arrays = {"membership": np.empty(0)} | arrays
            yield start, Labelling(result.labels_of(leaves), **arrays)
        with self._opened():
            for name, found in sums.items():
                listed = self._listed.get(f"/{name}", found)
                require(listed == found, f"/{name} does not match its checksum")

    def whole(self, name: str) -> ndarray:
        """The "leaves", "membership" or "outlier_scores" of all rows."""
        return np.concatenate([getattr(block, name) for _, block in self.blocks(name)])

    def ids(self, start: int, stop: int) -> ndarray:
        with self._opened(with_ids=True) as file:
            return file["ids"].asstr()[start:stop]

    def ids_at(self, rows: ndarray) -> ndarray:
        """In any order."""
        wanted, places = np.unique(rows, return_inverse=True)
        gaps = (np.diff(wanted) > NEAR_ROWS) | (np.diff(wanted // BLOCK_ROWS) > 0)
        runs = np.split(wanted, np.flatnonzero(gaps) + 1) if len(wanted) else []
        with self._opened(with_ids=True) as file:
            ids = file["ids"].asstr()
            found = [ids[run[0] : run[-1] + 1][run - run[0]] for run in runs]
        return np.concatenate([np.empty(0, object), *found])[places]

    def by_source(self) -> ndarray:
        """Each file's rows that are skipped, noise, and then in each cluster."""
        result = self._result
        starts = np.append(0, np.cumsum(result.sources.rows if result.sources else result.rows))
        counts = np.zeros((len(starts) - 1, len(result.sizes) - SKIPPED), np.int64)
        for first, block in self.blocks():
            edges = (starts - first).clip(0, len(block.labels))
            for source in np.flatnonzero(np.diff(edges)):
                own = block.labels[edges[source] : edges[source + 1]] - SKIPPED
                counts[source] += np.bincount(own, minlength=counts.shape[1])
        return counts

    def copy(self, target: Path) -> None:
        """The file with the cut of `result`. Its other bytes are copied, as its IDs would take
        minutes to write again.
        """
        shutil.copyfile(self._path, target)
        summary = summary_contents(self._result)
        new = dict(flattened({name: summary[name] for name in _OF_THE_CUT if name in summary}))
        new |= {
            "/tree/label": summary["tree"]["label"],
            "/sample/labels": summary["sample"]["labels"],
        }
        with self._path.open("rb") as original:
            seal = seal_of(original)
        with output_stream(target, "r+") as stream:
            with h5py.File(stream, "r+") as file:
                labels = 0
                for first, block in self.blocks():
                    file["labels"][first : first + len(block.labels)] = block.labels
                    labels = checksum(block.labels, labels)
                    check_written(stream)
                _replace(file, new)
                listed = {n: x for n, x in self._listed.items() if n[0] != "/" or n in file}
                listed |= {"/labels": labels} | {n: checksum(x) for n, x in new.items()}
                file.attrs["checksums"] = json.dumps(listed)
            if seal:
                reseal(stream, seal)

    @contextmanager
    def _opened(self, with_ids: bool = False) -> Iterator[h5py.File]:
        with refusing_damage(f"read {self._path}", FORMAT):
            if with_ids and not self._ids_checked:
                with self._path.open("rb") as stream:
                    is_sealed(stream, with_ids)
                self._ids_checked = True
            with h5py.File(self._path, "r", locking=False) as file:
                yield file


def _replace(file: h5py.File, new: Mapping[str, Any]) -> None:
    """In place where a dataset keeps its shape, since HDF5 seldom uses freed room again."""
    for name in [f"/{group}/{name}" for group in _OF_THE_CUT for name in file.get(group, ())]:
        if name not in new or file[name].shape != np.shape(new[name]):
            del file[name]
    for name, values in new.items():
        if name in file:
            file[name][()] = values
        else:
            file[name] = values
    if "/edits/home" not in new:
        file.pop("edits", None)
