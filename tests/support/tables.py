"""One table, to be saved in each format."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from support import blobs
from support.fcs_files import save_fcs

X, Y = blobs((60, 40, 20))
FRAME = pd.DataFrame({"id": np.arange(120), "a": X[:, 0].round(3), "b": X[:, 1].round(3)})
FORMATS = ["csv", "csv.gz", "parquet", "npy", "npz", "h5", "fcs"]


def save(name, frame):
    path, records = Path(name), frame.to_records(index=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".h5":
        with h5py.File(name, "w") as file:
            file["X"] = records
    elif path.suffix == ".fcs":
        save_fcs(name, frame.to_numpy(), list(frame), "<f8")
    elif path.suffix in (".npy", ".npz"):
        (np.save if path.suffix == ".npy" else np.savez)(name, records)
    else:
        getattr(frame, f"to_{path.suffixes[0][1:]}")(name, index=False)
    return path
