"""A file's suffix promises a format, and no output breaks that promise."""

from pathlib import Path

from ...utils.errors import InputError

_OURS = {"HDF5": (".h5", ".hdf5", ".hdf"), "HTML": (".html", ".htm")}
_OTHERS = """
    .csv .tsv .tab .txt .json .jsonl .ndjson .xml .toml .yaml .yml .md .ipynb .xls .xlsx .docx .pptx
    .parquet .pq .arrow .arrows .feather .ipc .orc .avro .db .sqlite .npy .npz .pkl .pickle .joblib
    .pt .pth .safetensors .mat .rds .rdata .h5ad .h5mu .h5seurat .loom .zarr .mtx .fcs .nc
    .pdf .png .jpg .jpeg .svg .gif .zip .tar .gz .bz2 .xz .zst
"""


def check_suffix(path: Path, kind: str, hint: str = "") -> None:
    """For a file of that `kind`. A suffix that names no format is the user's own business."""
    suffix = path.suffix.lower()
    if suffix in {*_OTHERS.split(), *_OURS["HDF5"], *_OURS["HTML"]} - set(_OURS[kind]):
        raise InputError(f"{path} would be {kind}, not {suffix}, so name it {_OURS[kind][0]}{hint}")
