"""Runs preset thesis through the command, for comparison with the thesis's Table 4-4.

DATA holds shapes/t7_10k.npz, real/newsgroups.npz (arrays X and y), and
"files/CC GENERAL.csv".
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import minmax_scale

from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_table

SETS = {
    "shapes/t7_10k.npz": "minmax",
    "files/CC GENERAL.csv": "minmax",
    "real/newsgroups.npz": "none",
}


def cluster(command, path, scale, seed):
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.h5"
        options = [path, "-o", result, "--preset", "thesis", "--scale", scale, "--seed", str(seed)]
        subprocess.run([*command, *options], check=True, capture_output=True)
        with h5py.File(result) as file:
            return file["labels"][()], file.attrs["devices"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--launcher", default="mpirun -n 4")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    command = [*shlex.split(args.launcher), sys.executable, "-m", "ecsago_islands"]
    command += ["--backend", args.backend]

    for name, scale in SETS.items():
        path = args.data / name
        rows = read_table(path, Config()).values[:].astype(float)
        for seed in range(args.seeds):
            labels, devices = cluster(command, path, scale, seed)
            used, found = labels >= 0, labels.max() + 1
            points = minmax_scale(rows[used]) if scale == "minmax" else rows[used]
            silhouette = silhouette_score(points, labels[used]) if found > 1 else np.nan
            line = f"{path.stem}, seed {seed}: {found} clusters, silhouette {silhouette:.3f}"
            if path.suffix == ".npz":
                line += f", ARI {adjusted_rand_score(np.load(path)['y'], labels):.3f}"
            print(f"{line} ({len(devices)} ranks on {devices[0]})", flush=True)


if __name__ == "__main__":
    main()
