"""Real, oversubscribed ranks."""

import h5py
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support import COMMAND, assert_same_run, blobs, execute, read, run_script

from ecsago_islands.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    np.save(tmp_path / "rows.npy", blobs()[0])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_one_error(outcome, text):
    assert outcome.returncode == 2
    assert outcome.stderr.count("ecsago-islands: error:") == 1
    assert text in outcome.stderr
    assert "Traceback" not in outcome.stderr


def test_one_two_and_four_ranks_replay_the_same_run(folder, backend_name):
    options = ["rows.npy", "--seed", 5, "--islands", 4, "--backend", backend_name]
    for ranks in (1, 2, 4):
        outcome = execute([*COMMAND, *options, "-o", f"{ranks}.h5"], folder, ranks)
        assert outcome.returncode == 0, outcome.stderr
        assert outcome.stdout.count("clusters    3") == 1
        assert_same_run("1.h5", f"{ranks}.h5")
    assert adjusted_rand_score(blobs()[1], read("4.h5", "labels")) > 0.99
    assert read("4.h5", "migrations/accepted").sum() > 0
    with h5py.File("4.h5") as file:
        assert file.attrs["ranks"] == len(file.attrs["devices"]) == 4


@pytest.mark.parametrize(("topology", "islands"), [("all", 5), ("random", 2)])
def test_uneven_shares_replay_too(folder, topology, islands):
    # Wide rows take the BLAS path, and make messages too large to be sent eagerly.
    np.save("wide.npy", blobs(columns=130)[0])
    options = f"wide.npy --seed 1 --backend cpu --islands {islands} --topology {topology}".split()
    options += ["--migration-interval", "1", "--migrants", "100", "--generations", "6"]
    assert main([*options, "-o", "alone.h5"]) == 0
    assert execute([*COMMAND, *options, "-o", "three.h5"], folder, 3).returncode == 0
    assert_same_run("alone.h5", "three.h5")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["absent.npy"], "absent.npy"),
        (["rows.npy", "--populaton", "3"], "--population"),
        (["rows.npy", "-o", "nowhere/result.h5"], "nowhere"),
    ],
)
def test_bad_input_ends_every_rank_with_status_2_and_one_message(folder, arguments, text):
    note_status = '"$@"; status=$?; echo $status > status.$$; sleep 1; exit $status'
    assert_one_error(
        execute(["bash", "-c", note_status, "-", *COMMAND, *arguments], folder, 4), text
    )
    assert [path.read_text() for path in folder.glob("status.*")] == ["2\n"] * 4


SABOTAGE = """
import os, signal, sys
from ecsago_islands import cli
from ecsago_islands import pipeline
from ecsago_islands.search import evolution
from ecsago_islands.parallel import launcher

rank = launcher.find_launcher(os.environ).rank
arguments = ["rows.npy", "--backend", "cpu"]

def crash(*_):
    raise RuntimeError("planted fault")

match rank, sys.argv[1]:
    case 2, "evolve": evolution.admit = crash
    case 0, "label": pipeline.warn_if_doubtful = crash
    case 1, "kill": evolution.admit = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    case 1, "input": arguments[0] = "absent.npy"
    case 1, "settings": arguments += ["--generations", "3"]
sys.exit(cli.main(arguments))
"""


@pytest.mark.parametrize(("stage", "rank"), [("evolve", 2), ("label", 0)])
def test_a_crashing_rank_ends_the_job_and_is_named(folder, stage, rank):
    outcome = run_script(SABOTAGE, folder, stage, ranks=3)
    assert outcome.returncode == 1
    assert f"rank {rank} of 3" in outcome.stderr
    assert "planted fault" in outcome.stderr
    assert not list(folder.glob("*.h5"))


# MPICH's Abort only asks the launcher to end the job, and may return first. Here it always does.
LATE_ABORT = """
import os, sys
from pathlib import Path
from types import SimpleNamespace
import numpy as np
from mpi4py import MPI
from ecsago_islands import cli
from ecsago_islands import ECSAGO
from ecsago_islands.search import evolution
from ecsago_islands.parallel import mpi

caller, log = sys.argv[1:]
join = mpi.MpiCommunicator.__init__

def join_with_late_abort(self, comm):
    join(self, comm)
    self._world = SimpleNamespace(Abort=lambda status: Path("aborted").write_text(str(status)))

def crash(*_):
    sys.stderr = open(log, "w")
    raise RuntimeError("planted fault")

mpi.MpiCommunicator.__init__ = join_with_late_abort
if MPI.COMM_WORLD.rank == 1:
    evolution.admit = crash
try:
    if caller == "command":
        cli.main(["rows.npy", "--backend", "cpu"])
    else:
        ECSAGO(backend="cpu", comm=MPI.COMM_WORLD).fit(np.load("rows.npy"))
finally:
    Path("went_on").touch()
    os._exit(3)
"""


@pytest.mark.parametrize(
    ("caller", "log"), [("command", "log"), ("estimator", "log"), ("command", "/dev/full")]
)
def test_a_failed_rank_aborts_and_goes_no_further(folder, caller, log):
    assert run_script(LATE_ABORT, folder, caller, log, ranks=2).returncode not in (0, 2)
    assert not (folder / "went_on").exists()
    assert (folder / "aborted").read_text() == "1"


def test_a_killed_rank_ends_the_job(folder):
    assert run_script(SABOTAGE, folder, "kill", ranks=2).returncode not in (0, 2)


@pytest.mark.parametrize(
    ("fault", "text"), [("input", "rank 1: cannot read"), ("settings", "differ in: generations")]
)
def test_trouble_on_one_rank_is_reported_by_all(folder, fault, text):
    assert_one_error(run_script(SABOTAGE, folder, fault, ranks=2), text)


def test_a_launcher_that_mpi_cannot_join_is_explained(folder):
    # Such a launcher leaves its variables, and MPI starts as a job of one rank.
    srun = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    assert_one_error(execute([*COMMAND, "rows.npy"], folder, env=srun), "does not match")
    assert not list(folder.glob("*.h5"))


ESTIMATOR = """
import numpy as np
from mpi4py import MPI
from ecsago_islands import ECSAGO

world, X = MPI.COMM_WORLD, np.load("rows.npy")
model = ECSAGO(backend="cpu", random_state=3, comm=world).fit(X)
alone = ECSAGO(backend="cpu", random_state=3, islands=2).fit(X)
assert np.array_equal(model.labels_, alone.labels_)
assert np.array_equal(model.cluster_centers_, alone.cluster_centers_)
assert np.array_equal(model.predict(X), model.labels_)
for bad, text in ((X[:0], "rank 1"), (X[::-1], "same rows")):
    try:
        model.fit(bad if world.rank else X)
    except ValueError as error:
        assert text in str(error)
        print("refused", flush=True)
"""


def test_the_estimator_gives_every_rank_the_model_or_the_error(folder):
    outcome = run_script(ESTIMATOR, folder, ranks=2)
    assert outcome.returncode == 0, outcome.stderr
    assert outcome.stdout.count("refused") == 4
