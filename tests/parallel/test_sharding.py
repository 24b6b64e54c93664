"""Rows divided among real ranks, and rows streamed through a device."""

import re
from dataclasses import dataclass

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from support import COMMAND, assert_same_run, blobs, execute, read, run_script, topics

from benchmarks.data import planted
from ecsago_islands import ECSAGO
from ecsago_islands.backends.device import ROW_GRAIN
from ecsago_islands.cli import main
from ecsago_islands.mixture.model import Labelling
from ecsago_islands.parallel import wire
from ecsago_islands.parallel.rows import cuts


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def sharded(source, ranks, *flags, backend="cpu"):
    flags = "--layout", "sharded", "--backend", backend, "--seed", 0, *flags
    outcome = execute([*COMMAND, source, "-o", "out.h5", *flags], ".", ranks)
    assert outcome.returncode == 0, outcome.stderr
    return read("out.h5", "labels")


def test_a_file_sorted_by_class_with_one_share_all_missing(backend_name):
    rows, truth = planted(9000, 8, 12, 0.2, 10, 10, seed=0)
    order = np.argsort(truth)
    rows, truth = np.vstack([np.full((3100, 8), np.nan), rows[order]]), truth[order]
    rows[5000::500, 3] = np.inf
    with h5py.File("rows.h5", "w") as file:
        file.create_dataset("X", data=rows, compression="gzip")
    labels = sharded("rows.h5", 4, "--scale", "standard", backend=backend_name)

    usable = np.isfinite(rows).all(axis=1)
    assert np.array_equal(labels != -2, usable)
    assert adjusted_rand_score(truth[usable[3100:]], labels[usable]) > 0.98
    assert np.allclose(read("out.h5", "preparation/scale"), rows[usable].std(axis=0))
    assert np.array_equal(np.bincount(labels[labels >= 0]), read("out.h5", "clusters/sizes"))
    assert np.array_equal(ECSAGO.load("out.h5").predict(rows), labels)
    assert read("out.h5", "migrations/sent").sum() > 0
    seconds = read("out.h5", "rank_timings/refine")
    assert seconds.shape == (4, 3)
    assert np.all(seconds > 0)


def test_more_ranks_than_rows():
    np.save("rows.npy", [[0.0, 0], [0, 1], [1, 0]])
    assert sharded("rows.npy", 4).tolist() == [0, 0, 0]


def test_copies_of_a_row_on_many_ranks_make_no_cluster():
    rows, truth = blobs()
    np.save("rows.npy", np.tile(rows, (4, 1)))
    assert np.array_equal(sharded("rows.npy", 4), np.tile(truth, 4))


def test_preset_thesis():
    rows, truth = blobs((300, 300, 300))
    np.save("rows.npy", np.asfortranarray(rows[np.argsort(truth)]))
    assert adjusted_rand_score(np.sort(truth), sharded("rows.npy", 3, "--preset", "thesis")) == 1


def test_every_share_needs_an_island():
    np.save("rows.npy", blobs()[0])
    outcome = execute([*COMMAND, "rows.npy", "--layout", "sharded", "--islands", 1], ".", 2)
    assert (outcome.returncode, outcome.stderr.count("at least 2 islands")) == (2, 1)


WATCHED = """
import sys
import numpy as np
from ecsago_islands import cli
from ecsago_islands.readers.table.stored import StoredRows
from ecsago_islands.parallel import mpi

mpi.MOST_BYTES = 50_000  # so that messages are cut up, as one of over 2^30 bytes would be
seen, read = np.zeros(60_000, bool), StoredRows.__getitem__

def note(self, rows):
    seen[self.first : self.first + len(self)][rows] = True
    return read(self, rows)

StoredRows.__getitem__ = note
assert cli.main("rows.npy -o out.h5 --layout sharded --backend cpu --seed 0".split()) == 0
assert 20_000 <= seen.sum() < 20_300
"""


def test_a_rank_reads_only_its_share(folder):
    rows, truth = planted(60_000, 4, 6, 0.1, 12, 3, seed=0)
    np.save("rows.npy", rows)
    outcome = run_script(WATCHED, folder, ranks=3)
    assert outcome.returncode == 0, outcome.stderr
    assert adjusted_rand_score(truth, read("out.h5", "labels")) > 0.97


def test_rows_that_exceed_the_device_stream_through_it(backend_name, capsys):
    rows, _ = planted({"cpu": 600_000, "cuda": 2_500_000}[backend_name], 32, 5, 0.1, 12, 3, seed=0)
    rows[::100_000] = np.nan
    np.save("rows.npy", rows)
    flags = ["rows.npy", "--seed", "0", "--backend", backend_name, "--population", "64"]
    assert main([*flags, "-o", "resident.h5"]) == 0
    assert "streamed" not in capsys.readouterr().err
    cap = {"cpu": "0.07", "cuda": "0.7"}[backend_name]
    assert main([*flags, "-o", "streamed.h5", "--device-memory", cap]) == 0
    assert "streamed" in capsys.readouterr().err
    for name in ("labels", "leaves", "outlier_scores", "tree/size"):
        assert np.array_equal(read("streamed.h5", name), read("resident.h5", name))


# Small sizes, so that a small input is scanned in many blocks, and every pass is divided.
DIVIDED = """
import sys
from ecsago_islands import cli
from ecsago_islands.tree import labelling
from ecsago_islands.parallel import rows, wire
from ecsago_islands.preprocess import blocks

blocks.BLOCK_VALUES, rows.ROW_WORK, wire.LARGE_BYTES = 2000, 10**9, 1000
label_blocks = labelling.label_blocks

def note(backend, *more):
    print("labels", backend.shape[0], file=sys.stderr)
    return label_blocks(backend, *more)

labelling.label_blocks = note
for number, flags in enumerate(sys.argv[2:]):
    assert cli.main(f"rows.npy -o {sys.argv[1]}{number}.h5 --seed 0 {flags}".split()) == 0
"""


def test_replicated_ranks_divide_all_work_and_replay_one_rank(folder, backend_name):
    rows = topics(2600, 6, columns=16)[0]
    rows[[0, 1, 383, 384, 385, 2599]] = rows[1500:2100:2] = np.nan
    rows[2200:2250] = rows[10]
    np.save("rows.npy", rows)
    choices = "--scale standard", "--missing median --metric cosine", "--preset thesis"
    brief = f"--islands 2 --population 32 --generations 4 --no-front --backend {backend_name}"
    runs = [f"{flags} {brief}" for flags in choices]
    for name, ranks in (("one", 1), ("three", 3)):
        outcome = run_script(DIVIDED, folder, name, *runs, ranks=ranks)
        assert outcome.returncode == 0, outcome.stderr
    assert max(map(int, re.findall(r"labels (\d+)", outcome.stderr))) < 1200
    for number in range(len(runs)):
        one, three = f"one{number}.h5", f"three{number}.h5"
        assert_same_run(one, three)
        for name in ("membership", "preparation/scale", "sample/rows", "clusters/centers"):
            assert np.array_equal(read(one, name), read(three, name)), name


SPREAD = """
import weakref
from unittest.mock import patch
import numpy as np
from mpi4py import MPI
from ecsago_islands.backends.cpu.backend import CpuBackend
from ecsago_islands.backends.passes import Nearest
from ecsago_islands.mixture.model import NearestModel, by_prototype
from ecsago_islands.parallel import rows as module
from ecsago_islands.parallel.mpi import MpiCommunicator
from ecsago_islands.parallel.rows import DistributedRows, Partition

module.ROW_WORK = 10**9
comm, made, with_rows = MpiCommunicator(MPI.COMM_WORLD), weakref.WeakSet(), CpuBackend.with_rows

def noted(self, rows):
    made.add(backend := with_rows(self, rows))
    return backend

CpuBackend.with_rows = noted
X = np.random.default_rng(0).random((700, 3), np.float32)  # two grains, for three ranks
others, indices, nearest = X.repeat(2, axis=0), np.array([0, 383, 384, 699]), Nearest(X[:9])
descent = by_prototype(NearestModel(X[:9], *np.ones((3, 9))), np.ones(9, np.float32))

def work(rows):
    assert np.array_equal(rows.take(indices), X[indices])
    spread, alone = rows.spread(others), CpuBackend(others, None)
    assert np.array_equal(spread.assign(nearest), alone.assign(nearest))
    sums = [one.project(nearest, np.eye(3)).scatter() for one in (spread, alone)]
    assert np.array_equal(*sums)
    with patch.object(Partition, "saving", lambda *_: 0.4 * others.size * module.VALUE_SECONDS):
        spread, sent = rows.spread(others), []
        for _ in range(3):
            spread.assign(nearest)
            sent.append("_stretches" in vars(spread))
    assert sent == [False, False, True]
    return rows.tip_counts(descent)

for sharded, spanned in ((True, False), (False, True), (False, False)):
    partition = Partition(comm, sharded)
    mine = np.split(X, [0, 500])[comm.rank] if sharded else X[slice(*partition.span(700))]
    local = CpuBackend(mine if sharded or spanned else X, None)
    rows = DistributedRows(local, partition, 700 if spanned else None)
    held = len(made)
    assert np.array_equal(rows.lead(work, rows), CpuBackend(X, None).tip_counts(descent))
    rows.with_local(local.with_rows(others))
    assert len(made) == held
"""


def test_other_rows_are_spread_once_that_repays_and_freed_when_dropped(folder):
    outcome = run_script(SPREAD, folder, ranks=3)
    assert outcome.returncode == 0, outcome.stderr


@given(st.integers(0, 10**5), st.integers(1, 70))
def test_stretches_cover_the_rows_in_even_grains(rows, ranks):
    ends = cuts(rows, ranks)
    sizes = np.diff(ends)
    assert (ends[0], ends[-1], len(sizes)) == (0, rows, ranks)
    assert all(end % ROW_GRAIN == 0 or end == rows for end in ends)
    assert 0 <= sizes.min() <= sizes.max() == sizes[0] < rows / ranks + ROW_GRAIN


def across(value):
    return wire.decode(iter(wire.encode(value)).__next__)


def test_records_cross_the_wire_unchanged():
    sent = Labelling(np.arange(6, dtype=np.int32)[::2], np.empty((0, 2), np.float32))
    number, received, nothing = across((np.int64(7), sent, None))
    assert (number, nothing) == (7, None)
    for name, array in vars(sent).items():
        np.testing.assert_array_equal(getattr(received, name), array, strict=True)


@dataclass
class Foreign:
    value: int


def test_the_wire_builds_only_the_packages_records():
    with pytest.raises(TypeError, match="is not a record"):
        across(Foreign(1))


# All that a new pass takes: its declaration and, here, one backend's implementation.
NEW_PASS = """
import numpy as np
from mpi4py import MPI
from ecsago_islands.backends.combining import adding, combined_by
from ecsago_islands.backends.cpu.backend import CpuBackend
from ecsago_islands.backends.device import Device
from ecsago_islands.backends.factory import open_backend
from ecsago_islands.backends.passes import Passes
from ecsago_islands.parallel.mpi import MpiCommunicator
from ecsago_islands.parallel.rows import DistributedRows, Partition

@combined_by(adding)
def power_sums(self, power): ...

Passes.power_sums = power_sums
CpuBackend.power_sums = lambda self, power: (self.rows**power).sum(axis=0)

comm = MpiCommunicator(MPI.COMM_WORLD)
shard = np.float32([[[1], [2], [3]], [], [[4]]][comm.rank]).reshape(-1, 1)
rows = DistributedRows(open_backend(shard, Device("cpu"), block_rows=2), Partition(comm, True))
assert rows.lead(rows.power_sums, 2).tolist() == [30]
"""


def test_a_new_pass_is_streamed_and_sharded_from_its_declaration(folder):
    outcome = run_script(NEW_PASS, folder, ranks=3)
    assert outcome.returncode == 0, outcome.stderr
