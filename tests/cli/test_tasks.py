"""Commands that start from a result: what they may write, and what each task of a launch does."""

import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import COMMAND, blobs, execute, mpirun, read

from ecsago_islands import ECSAGO
from ecsago_islands.cli import main
from ecsago_islands.parallel.launcher import find_launcher

X, Y = blobs((60, 40, 20))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    for name, rows in {"run/rows.csv": X, "0.csv": X[:10], "1.csv": X[:11]}.items():
        pd.DataFrame(rows, columns=["a", "b"]).to_csv(name, index=False)
    assert main(["run/rows.csv", "-o", "run/r.h5", "--seed=0", "--generations=0"]) == 0
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        *(f"0.csv -o out.{suffix}" for suffix in ("parquet", "h5ad", "npy", "TSV", "h5.gz")),
        "0.csv --checkpoint out.pkl",
        *(f"report run/r.h5 -o out.{suffix}" for suffix in ("csv", "pdf", "h5")),
    ],
)
def test_a_suffix_is_a_promise(line, capsys):
    assert main(line.split()) == 2
    assert "so name it" in capsys.readouterr().err
    assert not [*Path().glob("out*")]
    with pytest.raises(ValueError, match="would be HDF5"):
        ECSAGO.load("run/r.h5").save("out.parquet")


def test_no_command_replaces_the_runs_input(monkeypatch, capsys):
    def refused(line):
        assert main([*line.split(), "--overwrite"]) == 2
        assert "would replace the input" in capsys.readouterr().err

    refused("report run/r.h5 -o run/rows.csv")
    shutil.copytree("run", "moved/run")
    shutil.move("moved/run/r.h5", "moved")
    refused("predict moved/r.h5 0.csv -o moved/run/rows.csv")
    monkeypatch.chdir("run")
    refused("predict r.h5 ../0.csv -o rows.csv")
    with h5py.File("part.h5", "w") as part, h5py.File("whole.h5", "w") as whole:
        part["X"], whole["X"] = X, h5py.ExternalLink("part.h5", "X")
    refused("whole.h5 -o part.h5")
    refused("predict r.h5 whole.h5 -o part.h5")


def test_tasks_that_cannot_talk_each_do_their_job(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    for rank in (1, 0):
        monkeypatch.setenv("SLURM_PROCID", str(rank))
        assert main(["predict", "run/r.h5", f"{rank}.csv"]) == 0
        assert len(pd.read_csv(f"{rank}.labels.csv")) == 10 + rank
        for same in ("predict run/r.h5 0.csv -o same.h5", "report run/r.h5 -o same.html"):
            assert main(same.split()) == 0
    assert sorted(path.name for path in Path().glob("same*")) == ["same.h5", "same.html"]


def test_ranks_share_one_job_or_each_do_their_own(folder):
    rank = "$PMI_RANK" if len(mpirun()) == 1 else "$OMPI_COMM_WORLD_RANK"

    def launched(line):
        line = line.replace("predict", f"{shlex.join(COMMAND)} predict run/r.h5")
        return execute(["bash", "-c", line.replace("@", rank)], folder, ranks=2)

    assert launched("predict @.csv -o own@.h5").returncode == 0
    assert [len(read(f"own{n}.h5", "labels")) for n in (0, 1)] == [10, 11]
    assert launched("predict run/rows.csv -o all.h5").stdout.count("clusters") == 1
    assert np.array_equal(read("all.h5", "labels"), Y)
    clash = launched("predict @.csv -o clash.h5 --overwrite")
    assert (clash.returncode, "give each its own -o" in clash.stderr) == (2, True)
    assert launched("if [ @ = 1 ]; then predict 1.csv -o one.h5; fi; exit $?").returncode == 0
    assert len(read("one.h5", "labels")) == 11


def test_a_shell_of_srun_is_no_launcher():
    shell = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "4000"}
    assert find_launcher(shell) is None
    assert find_launcher(shell | {"SLURM_PROCID": "1"}).explains_mismatch
    mpich = {"PMI_RANK": "0", "PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}
    assert find_launcher(shell | mpich).size == 2
