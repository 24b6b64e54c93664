"""Each rank keeps to its own GPU: real ranks, on a stand-in for CuPy."""

import json
import re

import numpy as np
import pytest
from support import ROOT, blobs, run_script

STAND_IN = f"""
import sys
sys.path.append({str(ROOT / "tests/support")!r})
import cupy_stand_in as gpus
gpus.install()
"""

CASES = """
import json, os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
from mpi4py import MPI
from ecsago_islands import ECSAGO
from ecsago_islands.backends.cuda.compiling import compiled
from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_backend
from ecsago_islands.cli import main
from ecsago_islands.parallel.free_memory import free_per_rank
from ecsago_islands.parallel.mpi import MpiCommunicator

world, X, found = MPI.COMM_WORLD, np.load("rows.npy"), {}
rank, comm = world.rank, MpiCommunicator(world)

def case(name, work):
    gpus.reset()
    value = work()
    used = sorted({gpu for gpu, _ in gpus.opened})
    found[name] = [used, sorted(gpus.contexts), gpus.get_device(), value]

def fit(comm, X=X, backend="cuda", **how):
    model = ECSAGO(preset="thesis", generations=2, backend=backend, comm=comm).fit(X, **how)
    model.predict(X)
    return model

def after_setting(gpu, work):
    gpus.set_device(gpu)
    work()

def streamed():
    rows = open_backend(X.astype("f4"), Device("cuda", gpu=rank), block_rows=100)
    rows.ball_sums(X[:1].astype("f4"), np.ones(1))
    return len({thread for _, thread in gpus.opened})

def predict_on_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model.predict, X).result()

def on_third_gpu():
    gpus.set_device(3)
    rows = gpus.asarray(X)
    after_setting(rank, lambda: fit(world, rows))

os.environ["EXCLUSIVE_PROCESS"] = "1"
case("command", lambda: main(["rows.npy", "-o", "out.h5", "--generations", "2"]))
del os.environ["EXCLUSIVE_PROCESS"]
model = ECSAGO.load("out.h5")
case("predict command", lambda: main(["predict", "out.h5", "rows.npy", "-o", "labels.csv"]))
case("streamed", streamed)
case("fit", lambda: fit(world) and None)
case("weights", lambda: fit(world, sample_weight=np.full(len(X), 2)) and None)
case("sub-communicator", lambda: fit(world.Split(rank > 0)) and None)
case("no communicator", lambda: fit(None) and None)
case("loaded", lambda: len(model.predict(X)))
case("thread", predict_on_thread)
case("set", lambda: after_setting(2 - rank, lambda: fit(world)))
case("set, and a thread", lambda: after_setting(2 - rank, predict_on_thread))
case("all on 0", lambda: after_setting(0, lambda: fit(world)))
case("input", on_third_gpu)
case("cpu", lambda: fit(world, backend="cpu") and None)
case("shares", lambda: [
    free_per_rank(Device("cuda", gpu=gpu, name="stand-in"), comm).device / gpus.FREE_BYTES
    for gpu in (rank, rank // 2)
])
case("doctor", lambda: main(["doctor"]))
case("stray", lambda: [rank == 2 and gpus.set_device(1), main(["doctor"])][1])
world.Barrier()
compiled("sums.cu", "add_slabs", 1)
Path(f"{rank}.json").write_text(json.dumps(found))
"""


def test_each_rank_keeps_to_its_own_gpu(tmp_path):
    """A case gives the GPUs that did work, those with a context, the current one, and a value."""
    np.save(tmp_path / "rows.npy", blobs((100, 100))[0])
    outcome = run_script(STAND_IN + CASES, tmp_path, ranks=3)
    assert outcome.returncode == 0, outcome.stderr
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(3)]
    for rank, found in enumerate(ranks):
        own, mirrored, with_zero = [rank], [2 - rank], sorted({0, rank})
        assert found == {
            "command": [own, own, rank, 0],
            "predict command": [own, own, rank, 0],
            "streamed": [own, own, rank, 2],
            "fit": [own, own, rank, None],
            "weights": [own, own, rank, None],
            "sub-communicator": [own, own, rank, None],
            "no communicator": [own, own, rank, None],
            "loaded": [own, own, rank, 200],
            "thread": [own, own, 0, None],
            "set": [mirrored, mirrored, 2 - rank, None],
            "set, and a thread": [mirrored, mirrored, 2 - rank, None],
            "all on 0": [own, with_zero, 0, None],
            "input": [[3], [rank, 3], rank, None],
            "cpu": [[], [], 0, None],
            "shares": [[], sorted({rank, rank // 2}), rank, [1, 0.5]],
            "doctor": [own, own, rank, 0],
            "stray": [own, [1, 2] if rank == 2 else own, min(rank, 1), 1],
        }
    out = outcome.stdout
    assert re.findall(r"rank (\d) holds a context on rank (\d)'s GPU", out) == [("2", "1")]
    assert "ranks share" not in out
    compilations = (tmp_path / "compilations").read_text()
    assert compilations.count("add_slabs(") == compilations.count("join_splits(") == 1


def test_no_code_sets_a_device_but_through_using():
    sets_device = re.compile(r"with [^\n]*(cuda\.Device\(|\.device\b[:,])|setDevice|\)\.use\(")
    sources = (ROOT / "ecsago_islands").rglob("*.py")
    assert [path.name for path in sources if sets_device.search(path.read_text())] == ["devices.py"]


@pytest.mark.gpu
def test_the_real_driver_makes_contexts_as_the_stand_in_does(tmp_path):
    script = """
import subprocess
from types import SimpleNamespace
import cupy
from ecsago_islands.backends.cuda import devices

uuid, gpu = devices.gpu_uuid(0), devices.current_gpu()
assert uuid in subprocess.check_output(["nvidia-smi", "-L"], text=True)
assert gpu == 0 and not any(devices.contexts())
last = len(devices.contexts()) - 1
with devices.using(last):
    assert devices.contexts()[last]
    rows = cupy.ones(3)
foreign = SimpleNamespace(__cuda_array_interface__=rows.__cuda_array_interface__)
assert devices.gpu_of(rows) == devices.gpu_of(foreign) == devices.usable_gpu(last)[0] == last
assert devices.free_bytes(last) > 0 and sum(devices.contexts()) == 1
"""
    outcome = run_script(script, tmp_path)
    assert outcome.returncode == 0, outcome.stderr
