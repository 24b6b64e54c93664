"""Formats that are recognised and not read, each with how to convert it.

Many would otherwise pass for a text table, a folder of parts or a plain HDF5 matrix, and give
wrong rows with no error.
"""

import fnmatch
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import h5py

from ..utils.errors import InputError


@dataclass(frozen=True)
class Foreign:
    name: str
    remedy: str  # with {} for the path

    def error(self, path: Path) -> InputError:
        remedy = self.remedy.replace("{}", repr(str(path)))
        return InputError(f"{path} is {self.name}; {remedy}")


def _to_parquet(name: str, call: str) -> Foreign:
    return Foreign(name, f"convert it with {call}.to_parquet('rows.parquet')")


def _to_anndata(name: str, call: str) -> Foreign:
    return Foreign(name, f"save it as AnnData, scanpy's format, with {call}.write('cells.h5ad')")


_PLAIN = "save a plain table as CSV, Parquet or .npy"
_EXCEL = _to_parquet("an Excel workbook", "pandas.read_excel({})")
_PICKLE = Foreign("pickled, and that is never loaded", _PLAIN)
_JSON_LINES = _to_parquet("JSON Lines", "pandas.read_json({}, lines=True)")
_ZARR = _to_anndata("a zarr store", "anndata.read_zarr({})")
_TENX_FOLDER = _to_anndata("a 10x matrix folder", "scanpy.read_10x_mtx({})")
_LOOM = _to_anndata("Loom, which has a row for each gene", "scanpy.read_loom({})")
_R_DATA = Foreign(
    "R's own format", "save its table with arrow::write_parquet, or its cells as AnnData"
)

_BY_START = {
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"\xd0\xcf\x11\xe0": _EXCEL,
    rb"FEA1": _to_parquet("Feather version 1", "pandas.read_feather({})"),
    rb"ORC[\x00-\x1f]": _to_parquet("ORC", "pandas.read_orc({})"),
    rb"Obj\x01": Foreign("Avro", "convert it with polars.read_avro({}).write_parquet(...)"),
    rb"SQLite format 3": _to_parquet("an SQLite database", "pandas.read_sql(query, connection)"),
    rb"MATLAB 5": Foreign("a MATLAB file", "numpy.save a matrix of scipy.io.loadmat({})"),
    rb"(?s).{3}\x00{5}\{": Foreign("safetensors", "numpy.save a tensor of its load_file({})"),
}
# Text is judged once it is unpacked and decoded.
_BY_TEXT = {
    r"\s*\{\s*[\"'].*\}\s*(\{|$)": _JSON_LINES,
    r"\s*\[[\[\s]*-?\d[\d.eE+-]*[,\s].*\]\s*(\[|$)": _JSON_LINES,
    r"\[\[|[\[\s]*(\{\s*[\"']|\[\s*-?\d[\d.eE+-]*\s*,)": _to_parquet(
        "JSON", "pandas.read_json({})"
    ),
    r"([-+#\d ].*\n){0,20}?[-+.,\deE]*([ \t](qid|\d+):[-+.\deE]+){2,} *(#.*)?(\r?\n|$)": Foreign(
        "svmlight",
        "convert it with scipy.sparse.save_npz('rows.npz', "
        "sklearn.datasets.load_svmlight_file({})[0])",
    ),
    r"%%MatrixMarket": Foreign(
        "Matrix Market",
        "convert it with scipy.sparse.save_npz('rows.npz', scipy.io.mmread({})), or from 10x make "
        "an AnnData file with scanpy.read_10x_mtx(folder).write('cells.h5ad')",
    ),
    r"\s*<(\?xml|!DOCTYPE|html)": Foreign("XML or HTML", _PLAIN),
}
# A member's name, as a pattern.
_BY_MEMBER = {
    r"xl/workbook\.xml": _EXCEL,
    r".*/data\.pkl": Foreign("a PyTorch file", "numpy.save the tensor of torch.load({})"),
    r"(.*/)?(\.zgroup|\.zarray|zarr\.json)": _ZARR,
    r"": Foreign("a zip archive, not .npz", "save or unpack its table as CSV"),
}
# The entries that mark a folder.
_STORES = {r"\.zgroup|\.zarray|zarr\.json": _ZARR, r".*matrix\.mtx(\.gz)?": _TENX_FOLDER}
_LOGGED = "whose log says which of its files and rows are current"
_LOGGED_TABLES = {
    "_delta_log": _to_parquet(f"a Delta table, {_LOGGED}", "deltalake.DeltaTable({}).to_pandas()"),
    "metadata/*.metadata.json*": _to_parquet(
        f"an Iceberg table, {_LOGGED}", "catalog.load_table(name).scan().to_pandas()"
    ),
    ".hoodie": Foreign(f"a Hudi table, {_LOGGED}", "have Spark write it out as plain Parquet"),
}
# The members that mark an HDF5 file, and the arrays in it that --dataset may still name.
# A * is any group, and a member that ends in = must be a dataset.
_HDF5_LAYOUTS = (
    ("matrix row_attrs col_attrs", "col_attrs/", _LOOM),
    ("mod/*/var obs", "obsm/", _to_anndata("MuData", "mudata.read({})['rna']")),
    ("*/barcodes */indptr */shape", None, _to_anndata("10x's HDF5", "scanpy.read_10x_h5({})")),
    (
        "assays cell.names",
        None,
        Foreign("h5Seurat", "make an AnnData file with SeuratDisk::Convert"),
    ),
    ("obs= var=", "X", _to_anndata("AnnData from before version 0.7", "anndata.read_h5ad({})")),
)


def check_start(start: bytes, path: Path) -> None:
    if path.suffix.lower() in (".rds", ".rda", ".rdata"):
        raise _R_DATA.error(path)
    for pattern, foreign in _BY_START.items():
        if re.match(pattern, start):
            raise foreign.error(path)


def check_text(text: str, path: Path) -> None:
    for pattern, foreign in _BY_TEXT.items():
        if re.match(pattern, text):
            raise foreign.error(path)


def archive_error(members: Collection[str], path: Path) -> InputError:
    """For a zip archive that is no .npz."""
    known = (f for p, f in _BY_MEMBER.items() if not p or any(re.fullmatch(p, m) for m in members))
    return next(known).error(path)


def store_of(entries: Collection[str]) -> Foreign | None:
    """What a folder with these entries is, if its files make sense only together."""
    return next((f for p, f in _STORES.items() if any(re.fullmatch(p, e) for e in entries)), None)


def logged_table(folder: Path) -> Foreign | None:
    return next((f for marker, f in _LOGGED_TABLES.items() if any(folder.glob(marker))), None)


def check_hdf5(nodes: Mapping[str, h5py.HLObject | None], dataset: str, path: Path) -> None:
    """`nodes` are all of the file's groups and datasets."""

    def has(member: str) -> bool:
        if member.endswith("="):
            return isinstance(nodes.get(member[:-1]), h5py.Dataset)
        return bool(fnmatch.filter(nodes, member))

    for members, open_to, foreign in _HDF5_LAYOUTS:
        if all(map(has, members.split())) and not (open_to and dataset.startswith(open_to)):
            raise foreign.error(path)
