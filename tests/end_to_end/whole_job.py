"""A job that uses every dependency, for launch/lowest. It writes to the current folder."""

import gzip
import pickle
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
from fcs_files import save_fcs
from pyarrow import parquet
from scipy import sparse

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main

if sys.version_info[:2] == (3, 11):  # floors that conflict would be raised without a word
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for line in project["dependencies"] + project["optional-dependencies"]["mpich"]:
        name, floor = line.split(">=")
        assert version(name) in (floor, f"{floor}.0", f"{floor}.0.0"), f"{line}: {version(name)}"

rng = np.random.default_rng(0)
truth = rng.permutation(np.repeat(np.arange(3), (300, 200, 100)))
X = rng.normal(size=(len(truth), 3)) + 20.0 * truth[:, None]
with gzip.open("rows.csv.gz", "wt", encoding="cp1252") as text:
    np.savetxt(text, X, delimiter=",", header="größe,y,z", comments="")
parquet.write_table(pa.table(dict(zip("xyz", X.T, strict=True))), "rows.parquet")

flags = ["--backend", "cpu", "--seed", "1"]
command = ["mpirun", "-n", "2", sys.executable, "-m", "ecsago_islands", "rows.parquet", *flags]
checkpoints = ["--checkpoint", "state.h5", "--checkpoint-interval", "0"]
subprocess.run([*command, "-o", "ranks.h5", "--layout", "sharded", *checkpoints], check=True)
assert main(["rows.csv.gz", "-o", "alone.h5", *flags]) == 0
for name, ranks in (("ranks.h5", 2), ("alone.h5", 1)):
    with h5py.File(name) as result:
        assert result.attrs["ranks"] == ranks
        assert np.array_equal(result["labels"], truth)

assert main(["predict", "ranks.h5", "rows.parquet", "-o", "labels.csv"]) == 0
assert np.array_equal(np.loadtxt("labels.csv", delimiter=",", skiprows=1)[:, 0], truth)
assert main(["report", "ranks.h5", "-o", "report.html"]) == 0
assert "plotly.js" in Path("report.html").read_text(encoding="utf-8")

parquet.write_table(pa.table({"text": ["a b"] * len(X), "v": X.tolist()}), "vectors.parquet")
save_fcs("events.fcs", X, ["CD3", "CD4", "CD8"])
nested = pa.table({"id": [b"\xff" * 16] * len(X), "v": X[:, None].tolist()})
with pa.ipc.new_stream("rows.arrows", nested.schema) as writer:
    writer.write_table(nested, 250)
sparse.save_npz("sparse.npz", sparse.csr_array(X))
inputs = {"vectors.parquet": "--describe=text", "events.fcs": "--arcsinh=1000"}
inputs["rows.arrows"] = "--id-column=id"
for name, flag in (inputs | {"sparse.npz": "--components=3"}).items():
    assert main([name, "-o", f"{name}.h5", flag, *flags]) == 0
    assert main(["predict", f"{name}.h5", name, "-o", f"{name}.parquet"]) == 0
    assert np.array_equal(parquet.read_table(f"{name}.parquet")["label"], truth)

for line in (
    "edit vectors.parquet.h5 -o edited.h5 --split 0:2 --merge 1,2 --name 1=rest",
    "export edited.h5 vectors.parquet -o tables",
    "duplicates edited.h5 vectors.parquet --distance 0.3 -o drop.csv",
    "sample edited.h5 --rows 30 --without drop.csv -o sample.parquet",
):
    assert main(line.split()) == 0
assert np.bincount(parquet.read_table("sample.parquet")["label"]).tolist() == [10, 10, 0, 10]

model = pickle.loads(pickle.dumps(ECSAGO(backend="cpu", random_state=1).fit(X)))
assert np.array_equal(model.predict(X), truth)
