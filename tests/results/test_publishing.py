"""No file is replaced unasked, and a write that is cut off leaves nothing behind."""

import errno
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import blobs, read, run_script

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main
from ecsago_islands.results.checkpoints.checkpoint_file import read_checkpoint
from ecsago_islands.results.storage import atomic
from ecsago_islands.results.storage.atomic import Draft

X, Y = blobs((60, 40, 20))
FRAME = pd.DataFrame(X, columns=["a", "b"])
RUN = "rows.csv --id-column id --seed 0 --backend cpu --population 20 --generations 6"
WRITERS = {
    "out.h5": f"{RUN} -o out.h5",
    "out.hdf5": "predict result.h5 rows.csv --id-column id -o out.hdf5",
    "out.csv": "predict result.h5 rows.csv -o out.csv",
    "out.html": "report result.h5 -o out.html",
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    path = tmp_path_factory.mktemp("result") / "result.h5"
    ECSAGO(random_state=0, backend="cpu", generations=6).fit(FRAME).save(path)
    return path


@pytest.fixture(autouse=True)
def folder(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(result, "result.h5")
    FRAME.rename_axis("id").to_csv("rows.csv")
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


SIGNALLED = """
import os, signal, sys
from ecsago_islands.cli import main

os.fsync = lambda _: os.kill(os.getpid(), signal.SIGTERM)
main(sys.argv[1:])
"""


def test_sigterm_while_writing_leaves_no_file(folder):
    outcome = run_script(SIGNALLED, folder, *WRITERS["out.html"].split())
    assert outcome.returncode == -signal.SIGTERM
    assert new_files() == []


@pytest.mark.parametrize("name", WRITERS)
def test_every_writer_is_ready_for_sigterm_and_then_lets_go_of_it(name, monkeypatch):
    handlers = []
    monkeypatch.setattr(os, "fsync", lambda _: handlers.append(signal.getsignal(signal.SIGTERM)))
    assert main(WRITERS[name].split()) == 0
    assert handlers == [atomic._die_tidily]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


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
    # With so many IDs, HDF5 reads back some of what it has written.
    many = np.resize(pd.read_csv("rows.csv").to_records(index=False), 200_000)
    np.save("many.npy", many)
    commands.append("1000000 predict result.h5 many.npy --id-column id -o out.hdf5")
    outcome = run_script(FULL, folder, *commands)
    said = outcome.stderr
    *each, rest = said.split("status 1\n")
    assert (len(each), rest, outcome.returncode) == (len(commands), "", 0), said
    for text in each:
        assert text.count("ecsago-islands:") == 1
        assert text.endswith(": File too large\n")
    assert "Traceback" not in said
    assert new_files() == ["many.npy"]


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


# The disk fills in the first job. In the second, rank 1 alone gets SIGTERM while rank 0 writes.
ON_RANKS = """
import glob, os, resource, signal, sys, time
from ecsago_islands.cli import cluster, main
from ecsago_islands.tree import labelling
from ecsago_islands.parallel.launcher import find_launcher

def limited(*arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    return write(*arguments)

def signal_once_writing(*_):
    while not glob.glob(".out*.part"):
        time.sleep(0.01)
    os.write(1, b"signalling")
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(5)

write, cluster.write_rows = cluster.write_rows, limited
os.write(1, b"status %d\\n" % main(sys.argv[1:]))
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
cluster.write_rows = write
if find_launcher(os.environ).rank:
    labelling.Labelling = signal_once_writing
main(sys.argv[1:])
"""


def test_ranks_meet_a_full_disk_with_one_message_and_sigterm_with_no_file_left(folder):
    outcome = run_script(ON_RANKS, folder, *WRITERS["out.h5"].split(), ranks=2)
    assert (outcome.stdout.count("status 1"), outcome.stdout.count("signalling")) == (2, 1)
    assert re.findall("error.*|Traceback|Abort", outcome.stderr) == [
        "error: cannot write out.h5: File too large"
    ]
    assert outcome.returncode != 0
    assert new_files() == []
