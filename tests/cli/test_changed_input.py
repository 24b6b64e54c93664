"""An input that changes during a run ends it, so no ID can stand beside the wrong label."""

import os
import shutil
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import blobs, run_script
from support.scripts import IN_A_PASS

from ecsago_islands import ECSAGO, pipeline
from ecsago_islands.cli import main, predict
from ecsago_islands.config import Config
from ecsago_islands.readers.inputs import read_table
from ecsago_islands.results import writing
from ecsago_islands.utils.errors import InputError

X, Y = blobs((60, 40, 20))
FRAME = pd.DataFrame({"id": np.arange(len(X)), "a": X[:, 0], "b": X[:, 1]})
FLAGS = ["--id-column", "id", "--seed", "0", "--backend", "cpu", "--generations", "0", "--no-front"]
NAMES = ["t.csv", "t.npy", "t.npz", "t.h5", "t.parquet", "folder/1.parquet"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("folder").mkdir()
    FRAME.to_parquet("folder/0.parquet")
    return tmp_path


def save(name, frame):
    records, suffix = frame.to_records(index=False), Path(name).suffix
    if suffix == ".h5":
        with h5py.File(name, "w") as file:
            file["X"] = records
    elif suffix in (".npy", ".npz"):
        (np.save if suffix == ".npy" else np.savez)(name, records)
    else:
        getattr(frame, f"to_{suffix[1:]}")(name, index=False)
    return Path(name)


def reversed_copy(path):
    return save(f"other{path.suffix}", FRAME[::-1])


def rewrite(path):
    """In place, and keeping the old times, as `cp -p` can."""
    times = path.stat()
    time.sleep(0.02)  # a tick of the file system's clock
    path.write_bytes(reversed_copy(path).read_bytes())
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def replace(path):
    reversed_copy(path).replace(path)


def before(monkeypatch, owner, name, action):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **named: (action(), original(*a, **named))[1])


def assert_ended(status, error, name):
    assert (status, error.count("error:")) == (2, 1), error
    assert f"{name} was changed" in error.splitlines()[-1]
    assert not [*Path().glob("out*"), *Path().glob(".*.part")]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    path = tmp_path_factory.mktemp("result") / "result.h5"
    ECSAGO(random_state=0, backend="cpu", generations=0).fit(FRAME[["a", "b"]]).save(path)
    return str(path)


@pytest.mark.parametrize("change", [rewrite, replace])
@pytest.mark.parametrize("name", NAMES)
def test_a_run_and_predict_end_in_every_format(result, name, change, monkeypatch, capsys):
    path = save(name, FRAME)
    before(monkeypatch, predict.Predictor, "__call__", lambda: change(path))
    assert_ended(main(["predict", result, path.parts[0], "-o", "out.csv"]), error(capsys), name)

    before(monkeypatch, pipeline, "make_preset", lambda: change(path))
    assert_ended(main([path.parts[0], *FLAGS, "-o", "out.h5"]), error(capsys), name)


def error(capsys):
    return capsys.readouterr().err


def test_a_change_while_the_ids_are_written(monkeypatch, capsys):
    path = save("t.npy", FRAME)
    before(monkeypatch, writing, "_write_ids", lambda: rewrite(path))
    assert_ended(main(["t.npy", *FLAGS, "-o", "out.h5"]), error(capsys), "t.npy")


def test_no_checkpoint_is_written_from_changed_rows(monkeypatch, capsys):
    path = save("t.npy", FRAME)
    before(monkeypatch, pipeline, "make_preset", lambda: rewrite(path))
    status = main(["t.npy", *FLAGS, "-o", "out.h5", "--checkpoint", "out-state.h5"])
    assert_ended(status, error(capsys), "t.npy")


@pytest.mark.parametrize("way", ["link", "virtual", "pattern", "raw", "ids"])
def test_the_other_files_of_an_hdf5_input_are_watched(way):
    with h5py.File("part0.h5", "w") as file:
        file["X"], file["id"] = X, np.arange(len(X))
    with h5py.File("t.h5", "w") as file:
        if way == "link":
            file["X"] = h5py.ExternalLink("part0.h5", "X")
        elif way == "virtual":
            layout = h5py.VirtualLayout(X.shape, float)
            layout[:] = h5py.VirtualSource("part0.h5", "X", X.shape)
            file.create_virtual_dataset("X", layout)
        elif way == "pattern":
            settings, endless = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5s.UNLIMITED
            space = h5py.h5s.create_simple(X.shape, (endless, 2))
            space.select_hyperslab((0, 0), (endless, 1), (len(X), 1), X.shape)
            settings.set_virtual(space, b"part%b.h5", b"X", h5py.h5s.create_simple(X.shape))
            h5py.h5d.create(file.id, b"X", h5py.h5t.NATIVE_DOUBLE, space, settings)
        elif way == "raw":
            file.create_dataset("X", data=X, external=[("part0.h5", 0, X.nbytes)])
        else:
            file["X"], file["id"] = X, h5py.ExternalLink("part0.h5", "id")
    table = read_table(Path("t.h5"), Config(dataset="X", id_column="id" if way == "ids" else None))
    assert np.array_equal(table.values[:], X)
    table.files.check()
    Path(shutil.copy("part0.h5", "new.h5")).replace("part0.h5")
    with pytest.raises(InputError, match=r"part0\.h5 was changed"):
        table.files.check()


def test_a_new_part_is_a_change_but_other_files_and_permissions_are_none():
    table = read_table(Path("folder"), Config())
    Path("folder/notes.txt").write_text("a result may be written here too")
    Path("folder/0.parquet").chmod(0o400)
    os.link("folder/0.parquet", "kept.parquet")
    table.files.check()
    save("folder/1.parquet", FRAME)
    with pytest.raises(InputError, match="folder was changed"):
        table.files.check()


def test_a_read_that_fails_names_the_change():
    table = read_table(save("t.parquet", FRAME), Config())
    os.truncate("t.parquet", 100)
    with pytest.raises(InputError, match="was changed"):
        table.values[:]


CHANGED = """
import os, sys
import numpy as np
from ecsago_islands import pipeline
from ecsago_islands.cli import main
from ecsago_islands.preprocess import blocks

def cut_short_once_mapped(block):
    os.truncate("t.npy", 0)
    return as_floats(block)

def rewrite(*arguments):
    np.load("t.npy", "r+")[0] += 1
    return make_preset(*arguments)

as_floats, make_preset = blocks.as_floats, pipeline.make_preset
if sys.argv[1] == "cut":
    blocks.as_floats = cut_short_once_mapped
else:
    pipeline.make_preset = rewrite
sys.exit(main(["t.npy", "-o", "out.h5", "--backend", "cpu", *sys.argv[2:]]))
"""


@pytest.mark.parametrize(("how", "ranks"), [("cut", None), ("cut", 3), ("rewrite", 2)])
def test_real_processes_end_with_one_message(folder, how, ranks):
    np.save("t.npy", X)
    outcome = run_script(CHANGED, folder, how, "--layout", "sharded", ranks=ranks)
    assert_ended(outcome.returncode, outcome.stderr, "t.npy")


SLOW_TO_END = """
import time
from mpi4py import MPI

rank, finalize = MPI.COMM_WORLD.rank, MPI.Finalize

def finalize_slowly():
    finalize()
    time.sleep(0.5 * (rank == 1))
    open(f"ended.{rank}", "w").close()

MPI.Finalize = finalize_slowly
"""


@pytest.mark.parametrize("rank", [0, 2])
def test_one_rank_that_meets_the_change_ends_all_with_status_2(folder, rank):
    np.save("t.npy", X)
    outcome = run_script(SLOW_TO_END + IN_A_PASS, folder, rank, ranks=3)
    for path in (folder / f"ended.{own}" for own in range(3)):
        assert path.exists(), "the launcher killed a rank"
        path.unlink()
    assert_ended(outcome.returncode, outcome.stderr, "t.npy")
