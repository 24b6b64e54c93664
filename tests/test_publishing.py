"""No file is replaced unasked, and a write that is cut off leaves nothing behind."""

import errno
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import blobs, read, run_script

from ecsago_islands.cli import main
from ecsago_islands.io.atomic import Draft
from ecsago_islands.io.checkpoint_file import read_checkpoint

X, Y = blobs()
RUN = "rows.csv --id-column id --seed 0 --backend cpu --population 20 --generations 6"
WRITERS = {
    "out.h5": f"{RUN} -o out.h5",
    "out.hdf5": "predict result.h5 rows.csv -o out.hdf5",
    "out.csv": "predict result.h5 rows.csv -o out.csv",
    "out.html": "report result.h5 -o out.html",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=["a", "b"]).rename_axis("id").to_csv("rows.csv")
    assert main([*RUN.split(), "-o", "result.h5"]) == 0
    capsys.readouterr()
    return tmp_path


@pytest.fixture(params=["links", "no links"])
def file_system(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no links":
        monkeypatch.setattr(os, "link", refuse)


def new_files():
    return sorted({path.name for path in Path().iterdir()} - {"rows.csv", "result.h5", "script.py"})


def appearing(monkeypatch, *names):
    """Other jobs publish at the last moment: while this one flushes its finished file."""

    def publish(_):
        for path in map(Path, names):
            if not path.exists():
                path.write_text("another job's")

    monkeypatch.setattr(os, "fsync", publish)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_appears_is_kept_and_so_is_the_work(name, file_system, monkeypatch, capsys):
    taken, free = (name.replace(".", f".{number}.") for number in (1, 2))
    appearing(monkeypatch, name, taken)
    assert main(WRITERS[name].split()) == 0
    out, err = capsys.readouterr()
    assert f"warning: {name} appeared during the run, so wrote {free} instead" in err
    assert out.endswith(f" {free}\n")
    assert new_files() == [taken, free, name]
    assert Path(name).read_text() == Path(taken).read_text() == "another job's"
    if "h5" in name or "hdf5" in name:
        assert np.array_equal(read(free, "labels"), Y)
    else:
        assert Path(free).read_text().count("\n") > 20


def test_another_jobs_checkpoint_is_kept(monkeypatch, capsys):
    appearing(monkeypatch, "state.h5")
    assert main([*RUN.split(), "-o", "out.h5", "--checkpoint", "state.h5", "--resume"]) == 0
    assert new_files() == ["out.h5", "state.1.h5", "state.h5"]
    assert Path("state.h5").read_text() == "another job's"
    assert read_checkpoint(Path("state.1.h5")).state.generation == 6


def test_of_many_writers_at_once_none_loses_its_file(file_system):
    def write(number):
        draft = Draft(Path("out.txt"), lambda: False)
        with draft.writing() as scratch:
            scratch.write_text(str(number))
        return draft.path

    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(write, range(24)))
    assert [int(path.read_text()) for path in paths] == list(range(24))
    assert len(new_files()) == 24


# Runs each command in a child, whose last rank signals itself when rank 0's file is half written.
SIGNALLED = """
import glob, os, signal, sys, time
from ecsago_islands.cli import cluster, main, predict, report

def signal_once_writing(*_):
    while not glob.glob(".out*.part"):
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)

if sys.argv[1] == "ranks":
    from ecsago_islands.mixture import labelling
    from ecsago_islands.parallel.launcher import find_launcher

    if find_launcher(os.environ).rank:
        labelling.Labelling = signal_once_writing
    sys.exit(main(sys.argv[2].split()))

os.fsync = signal_once_writing
for command in sys.argv[1:]:
    if not (child := os.fork()):
        os._exit(main(command.split()))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def test_sigterm_while_writing_leaves_no_file(folder):
    outcome = run_script(SIGNALLED, folder, *WRITERS.values())
    assert outcome.stdout.split() == [str(-signal.SIGTERM)] * len(WRITERS), outcome.stderr
    assert new_files() == []


def test_sigterm_to_another_rank_while_writing_leaves_no_file(folder):
    outcome = run_script(SIGNALLED, folder, "ranks", WRITERS["out.h5"], ranks=2)
    assert outcome.returncode != 0
    assert "front: " in outcome.stderr
    assert new_files() == []


# A limit on the size of files fails the writes as a full disk does, at a chosen byte.
FULL = """
import resource, sys
from ecsago_islands.cli import main

for command in sys.argv[1:]:
    limit, *words = command.split()
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), resource.RLIM_INFINITY))
    print("status", main(words), file=sys.stderr)
"""


def test_a_full_disk_gets_one_message_wherever_the_write_fails(folder):
    commands = []
    for name, command in WRITERS.items():
        assert main(command.split()) == 0
        size = Path(name).stat().st_size
        Path(name).unlink()
        limits = [*np.geomspace(50, size / 2, 4 if name == "out.h5" else 2, dtype=int), size - 20]
        commands += [f"{limit} {command}" for limit in limits]
    said = run_script(FULL, folder, *commands).stderr
    *each, rest = said.split("status 1\n")
    assert (len(each), rest) == (len(commands), ""), said
    for text in each:
        assert text.count("ecsago-islands:") == 1
        assert text.endswith(": File too large\n")
    assert "Traceback" not in said
    assert new_files() == []


def test_a_full_disk_gets_one_message_for_all_checkpoints(monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    flags = [*RUN.split(), "-o", "out.h5", "--checkpoint", "state.h5", "--checkpoint-interval", "0"]
    assert main(flags) == 1
    assert capsys.readouterr().err.count("cannot write state.h5") == 1
    monkeypatch.setattr("ecsago_islands.cli.noted_signals", lambda **_: nullcontext(lambda: True))
    assert main(flags) == 1
    (message,) = capsys.readouterr().err.split("ecsago-islands: ")[1:]
    assert message.startswith("error: stopped by a signal, but cannot write state.h5")
    assert new_files() == []


def test_a_summary_that_cannot_be_printed_gets_one_message(capsys):
    with Path("/dev/full").open("w") as full, redirect_stdout(full):
        assert main(WRITERS["out.html"].split()) == 1
    assert capsys.readouterr().err.endswith("summary is lost: No space left on device\n")
    assert new_files() == ["out.html"]


FULL_ON_RANKS = """
import resource, sys
from ecsago_islands.cli import cluster, main

def limited(*arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, resource.RLIM_INFINITY))
    return write(*arguments)

write, cluster.write_rows = cluster.write_rows, limited
sys.exit(main(sys.argv[1].split()))
"""


def test_a_full_disk_stops_all_ranks_with_one_message(folder):
    outcome = run_script(FULL_ON_RANKS, folder, f"{RUN} --layout sharded -o out.h5", ranks=2)
    assert outcome.returncode == 1
    assert outcome.stderr.endswith(
        "s\necsago-islands: error: cannot write out.h5: File too large\n"
    )
    assert new_files() == []
