"""Nothing is lost: signals, kills and full disks."""

import logging
import shutil
import signal
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import COMMAND, ROOT, assert_same_run, execute, read, run_script

from benchmarks.data import planted, topics
from ecsago_islands import ECSAGO
from ecsago_islands.cli import main
from ecsago_islands.presets import Auto, Thesis
from ecsago_islands.results.checkpoints.checkpoint_file import read_checkpoint
from ecsago_islands.results.checkpoints.stages import replayed

JOB = ["rows.npy", "--backend", "cpu", "--population", "40"]
FRESH = [*JOB, "--seed", "1", "--islands", "3"]
KEPT = ["--checkpoint", "state.h5"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", planted(3000, 3, 12, 0.2, 10, 5, seed=0)[0])
    return tmp_path


def generation(name="state.h5"):
    return read_checkpoint(Path(name)).state.generation


# The last rank alone gets the signal, as the given generation ends.
SIGNALLED = """
import os, sys
from ecsago_islands.results.checkpoints import saving as checkpoints
from ecsago_islands import cli

generation, number = map(int, sys.argv[1:3])
watch = checkpoints.Checkpoints.save_if_due

def watch_and_signal(self, state, hosts):
    if state.generation == generation and hosts.mine.stop == hosts.count:
        os.kill(os.getpid(), number)
    return watch(self, state, hosts)

checkpoints.Checkpoints.save_if_due = watch_and_signal
status = cli.main(sys.argv[3:])
open(f"status.{os.getpid()}", "w").write(str(status))
sys.exit(status)
"""


@pytest.mark.parametrize(
    ("at", "number", "before", "after"),
    [(0, signal.SIGTERM, 1, 2), (6, signal.SIGUSR1, 3, 1), (7, signal.SIGTERM, 2, 4)],
)
def test_a_stopped_run_resumes_exactly_on_other_ranks(folder, at, number, before, after):
    assert main([*FRESH, "-o", "unbroken.h5"]) == 0
    outcome = run_script(SIGNALLED, folder, at, int(number), *FRESH, *KEPT, ranks=before)
    assert outcome.returncode == 75, outcome.stderr
    assert [path.read_text() for path in folder.glob("status.*")] == ["75"] * before
    assert generation() == at
    assert not Path("rows.clusters.h5").exists()

    outcome = execute([*COMMAND, *JOB, *KEPT, "--resume"], folder, after)
    assert f"at generation {at}" in outcome.stderr
    assert_same_run("unbroken.h5", "rows.clusters.h5")


@pytest.mark.parametrize("preset", ["auto", "thesis"])
def test_a_sharded_run_resumes_exactly_on_as_many_ranks(folder, preset, backend_name):
    flags = [*FRESH, "--layout", "sharded", "--preset", preset, "--backend", backend_name]
    assert execute([*COMMAND, *flags, "-o", "unbroken.h5"], folder, 2).returncode == 0
    stop = 11, int(signal.SIGUSR1)
    assert run_script(SIGNALLED, folder, *stop, *flags, *KEPT, ranks=2).returncode == 75
    assert main([*flags, *KEPT, "--resume"]) == 2
    assert execute([*COMMAND, *flags, *KEPT, "--resume"], folder, 2).returncode == 0
    assert_same_run("unbroken.h5", "rows.clusters.h5")


def test_transformed_rows_resume_exactly_on_other_ranks(folder, backend_name):
    flags = [*FRESH, "--arcsinh", "50", "--components", "2", "--backend", backend_name]
    assert main([*flags, "-o", "unbroken.h5"]) == 0
    stop = 6, int(signal.SIGUSR1)
    assert run_script(SIGNALLED, folder, *stop, *flags, *KEPT, ranks=2).returncode == 75
    assert generation() == 6
    assert main([*flags, *KEPT, "--resume", "--components", "1"]) == 2
    assert main([*flags, *KEPT, "--resume"]) == 0
    assert_same_run("unbroken.h5", "rows.clusters.h5")


def test_steady_state_and_the_front_replay_through_a_stop(folder, backend_name):
    np.save("rows.npy", planted(3000, 3, 40, 0, 10, 2, seed=0)[0])
    flags = [*FRESH, "--scheme", "steady-state", "--backend", backend_name]
    assert main([*flags, "--front", "-o", "unbroken.h5"]) == 0
    stop = 6, int(signal.SIGUSR1)
    assert run_script(SIGNALLED, folder, *stop, *flags, *KEPT, ranks=2).returncode == 75
    assert main([*flags, *KEPT, "--resume", "--scheme", "generational"]) == 2
    assert execute([*COMMAND, *flags, *KEPT, "--resume", "--front"], folder, 4).returncode == 0
    assert_same_run("unbroken.h5", "rows.clusters.h5")
    assert len(read("unbroken.h5", "tree/parent")) > 30
    assert np.array_equal(*(read(n, "tree/parent") for n in ("unbroken.h5", "rows.clusters.h5")))


# The last rank alone gets the signal, as the given stage begins.
SIGNALLED_LATER = """
import os, signal, sys
from ecsago_islands import cli, sizing
from ecsago_islands.results.checkpoints.saving import Checkpoints

sizing.GRAPH_ROWS, stage = 2000, Checkpoints.stage

def signal_and_run(self, name, work):
    if name == sys.argv[1] and self.comm.rank == self.comm.size - 1:
        os.kill(os.getpid(), signal.SIGUSR1)
    return stage(self, name, work)

Checkpoints.stage = signal_and_run
sys.exit(cli.main(sys.argv[2:]))
"""
STAGES = ["merge", "refine", "link", "scan", "tree"]


def stages():
    return set(read_checkpoint(Path("state.h5")).stages)


def test_one_rank_goes_on_from_the_scan_of_two_as_from_its_own(folder, monkeypatch):
    monkeypatch.setattr("ecsago_islands.sizing.GRAPH_ROWS", 2000)
    np.save("rows.npy", topics(4000, 48, 200, 1.0, 0)[0])
    assert main([*FRESH, "-o", "unbroken.h5"]) == 0
    assert run_script(SIGNALLED_LATER, folder, "scan", *FRESH, *KEPT, ranks=2).returncode == 75
    assert stages() == set(STAGES[:4])
    assert replayed(read_checkpoint(Path("state.h5")).stages["scan"], False).niche.max() > 10
    monkeypatch.setattr(Auto, "scan", lambda *_: pytest.fail("the scan ran again"))
    assert main([*JOB, *KEPT, "--resume"]) == 0
    assert_same_run("unbroken.h5", "rows.clusters.h5")


@pytest.mark.parametrize("preset", ["auto", "thesis"])
def test_the_saved_stages_give_the_same_result_and_warnings(preset, monkeypatch, capsys):
    kind, flags = Auto if preset == "auto" else Thesis, [*FRESH, *KEPT, "--preset", preset]
    link = kind.link

    def link_with_a_doubt(self, refined):
        logging.getLogger("ecsago_islands.presets").warning("100% doubtful")
        return link(self, refined)

    monkeypatch.setattr(kind, "link", link_with_a_doubt)
    assert main([*flags, "--checkpoint-interval", "0", "-o", "unbroken.h5"]) == 0
    assert stages() == set(STAGES) and "100% doubtful" in capsys.readouterr().err
    for name in STAGES[:4]:
        monkeypatch.setattr(kind, name, lambda *_: pytest.fail("a saved stage ran again"))
    with monkeypatch.context() as patch:
        patch.setattr(kind, "tree", lambda *_: pytest.fail("the tree was grown again"))
        assert main([*flags, "--resume"]) == 0
    assert main([*flags, "--resume", "--clusters", "2", "-o", "two.h5"]) == 0
    assert read("two.h5", "labels").max() == 1
    assert capsys.readouterr().err.count("100% doubtful") == 2
    assert_same_run("unbroken.h5", "rows.clusters.h5")


def test_ctrl_c_ends_the_job(folder):
    endless = [*FRESH, *KEPT, "--generations", "1000000"]
    outcome = run_script(SIGNALLED, folder, 6, int(signal.SIGINT), *endless, ranks=2)
    assert outcome.returncode == 1
    assert "interrupted" in outcome.stderr
    assert "Traceback" not in outcome.stderr
    assert generation() == 5


def test_resuming_with_no_checkpoint_starts_afresh_and_says_so(capsys):
    assert main([*FRESH, *KEPT, "--resume"]) == 0
    assert "starting afresh" in capsys.readouterr().err
    assert generation() == read("rows.clusters.h5", "history/best_fitness").shape[1] - 1


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("--resume --seed 2", "seed (1 then, 2 now)"),
        ("--resume --scale minmax --migrants 3", "scale (none then, minmax now), migrants"),
        ("", "add --resume"),
        ("--resume --checkpoint rows.npy", "a file of its own"),
        ("--resume --checkpoint rows.clusters.h5", "not a whole checkpoint"),
        ("--checkpoint nowhere/state.h5", "no folder"),
    ],
)
def test_a_checkpoint_is_kept_from_other_runs(capsys, flags, text):
    assert main([*FRESH, *KEPT]) == 0
    before = Path("state.h5").read_bytes()
    assert main([*FRESH, *KEPT, "-o", "other.h5", *flags.split()]) == 2
    assert text in capsys.readouterr().err
    assert Path("state.h5").read_bytes() == before


def test_changed_data_is_refused(capsys):
    assert main([*FRESH, *KEPT]) == 0
    rows = np.load("rows.npy")
    rows[1234, 1] += 1e-3
    for changed, text in ((rows, "the data's values"), (rows[1:], "the data's shape")):
        np.save("rows.npy", changed)
        assert main([*FRESH, *KEPT, "--resume", "--overwrite"]) == 2
        assert text in capsys.readouterr().err


# Counts the moments at which a rank breeds, or puts something in a file, and dies at one of them.
KILLED = """
import os, signal, sys
import h5py
from ecsago_islands import cli
from ecsago_islands.search import evolution
from ecsago_islands.parallel import launcher

victim, fatal = map(int, sys.argv[1:3])
started = launcher.find_launcher(os.environ)
moments = []

def count(owner, name):
    original = getattr(owner, name)
    def counted(*arguments):
        moments.append(name)
        if len(moments) == fatal and (started.rank if started else 0) == victim:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments)
    setattr(owner, name, counted)

count(evolution._Evolution, "breed")
for owner in (h5py.Group, h5py.Dataset):
    count(owner, "__setitem__")
count(os, "fsync")
status = cli.main(sys.argv[3:])
print(len(moments))
"""


def test_a_kill_at_any_moment_leaves_the_checkpoint_and_the_earlier_result(folder):
    flags = [*FRESH, *KEPT, "--checkpoint-interval", "0", "--generations", "8", "--overwrite"]
    total = int(run_script(KILLED, folder, 0, -1, *flags).stdout.split()[-1])
    earlier = Path("rows.clusters.h5").read_bytes()
    shutil.copy("rows.clusters.h5", "unbroken.h5")

    # Early and late in a checkpoint, in the labels, in the rest of the result, and as it is synced.
    moments = [40, total // 3, total // 2, total - 60, total - 42, total - 10, total]
    reached = set()
    for victim, moment, ranks in [*((0, m, None) for m in moments), (0, 150, 2), (1, 7, 2)]:
        Path("state.h5").unlink()
        outcome = run_script(KILLED, folder, victim, moment, *flags, ranks=ranks)
        assert outcome.returncode not in (0, 2, 75)
        assert Path("rows.clusters.h5").read_bytes() == earlier
        reached.add(generation())
        assert main([*flags, "--resume", "-o", "resumed.h5"]) == 0
        assert_same_run("unbroken.h5", "resumed.h5")
    assert len(reached) >= 4
    assert list(folder.glob(".state.h5.*.part"))
    assert list(folder.glob(".rows.clusters.h5.*.part"))


FULL_DISK = """
set -e
mount -t tmpfs -o size=2m tmpfs disk
cp state.h5 rows.clusters.h5 disk
head -c "$(($(df --output=avail -B1 disk | tail -1) - 52000))" /dev/zero > disk/filler
"$@" --checkpoint disk/state.h5 --resume -o disk/rows.clusters.h5 --overwrite || echo "status $?"
cmp state.h5 disk/state.h5
cmp rows.clusters.h5 disk/rows.clusters.h5
ls -A disk
"""


def test_a_full_disk_leaves_the_checkpoint_and_the_earlier_result(folder):
    (folder / "disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount"]
    trial = [*private, "mount", "-t", "tmpfs", "tmpfs", "disk"]
    if not shutil.which("unshare") or execute(trial, folder).returncode:
        pytest.skip("cannot mount a small file system here")
    # The disk has room for the rows' own bytes, but not for the checkpoint or the whole result.
    flags = [*FRESH, "--population", "300"]
    assert main([*flags, *KEPT]) == 0
    outcome = execute([*private, "bash", "-c", FULL_DISK, "-", *COMMAND, *flags], folder)
    assert outcome.stdout.split() == ["status", "1", "filler", "rows.clusters.h5", "state.h5"]
    assert "warning: cannot write disk/state.h5: No space left" in outcome.stderr
    assert "error: cannot write disk/rows.clusters.h5: No space left" in outcome.stderr
    assert "Traceback" not in outcome.stderr


def test_a_disk_without_room_for_the_labels_is_refused_before_the_work(monkeypatch, capsys):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert main(FRESH) == 2
    assert "evolve" not in capsys.readouterr().err


LOCK_HOLDER = """
import fcntl, subprocess, sys
held = [open(name, "rb+") for name in ("rows.h5", "state.h5", "rows.clusters.h5")]
for file in held:
    fcntl.flock(file, fcntl.LOCK_EX)
sys.exit(subprocess.run(sys.argv[1:]).returncode)
"""


def test_no_file_is_ever_locked(folder):
    """Another process holds every lock, so taking one fails as it does where there are none."""
    with h5py.File("rows.h5", "w") as file:
        file["X"] = np.load("rows.npy")
    flags = ["rows.h5", *FRESH[1:], *KEPT, "--resume", "--overwrite"]
    assert main(flags) == 0
    outcome = execute([sys.executable, "-c", LOCK_HOLDER, *COMMAND, *flags], folder)
    assert outcome.returncode == 0, outcome.stderr


def test_stages_that_other_code_saved_are_run_again(capsys):
    shutil.copy(ROOT / "tests/formats/checkpoint-3.h5", "state.h5")
    source = shutil.copy(ROOT / "tests/formats/checkpoint-1-input.npz", "rows.npz")
    assert stages() == set(STAGES)
    assert main([source, *JOB[1:], *KEPT, "--generations", "6", "--resume"]) == 0
    assert "are run again" in capsys.readouterr().err
    assert np.array_equal(ECSAGO.load("rows.clusters.h5").labels_, np.load(source)["y"])


def test_a_format_1_checkpoint_still_resumes(capsys):
    shutil.copy(ROOT / "tests/formats/checkpoint-1.h5", "state.h5")
    source = shutil.copy(ROOT / "tests/formats/checkpoint-1-input.npz", "rows.npz")
    assert main([source, *JOB[1:], *KEPT, "--resume"]) == 0
    assert "at generation 6" in capsys.readouterr().err
    assert np.array_equal(ECSAGO.load("rows.clusters.h5").labels_, np.load(source)["y"])
