"""The scripts in slurm/, submitted to a real Slurm."""

import os
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, ROOT, assert_same_run, mpirun, read, slurm_cluster
from support.scripts import IN_A_PASS
from support.slurm_cluster import wait_for

from benchmarks.data import planted
from ecsago_islands.cli import main

FLAGS = ["--backend", "cpu", "--seed", "1", "--population", "40"]
RANKS = {"one-node": 4, "multi-node": 8, "cpu": 4}

# In a job's first life, its ranks wait at generation 6 for a signal.
SITECUSTOMIZE = """
import os, pathlib, sys, time

if "ecsago_islands" in sys.orig_argv and "SLURM_RESTART_COUNT" not in os.environ:
    from ecsago_islands.results.checkpoints.saving import Checkpoints

    def wait_and_watch(self, state, hosts, watch=Checkpoints.save_if_due):
        if state.generation == 6:
            pathlib.Path(f"waiting-{os.environ['SLURM_JOB_ID']}-{hosts.mine[0]}").touch()
            while not self.signalled():
                time.sleep(0.1)
        return watch(self, state, hosts)

    Checkpoints.save_if_due = wait_and_watch
"""


@pytest.fixture(scope="module")
def slurm():
    if reason := slurm_cluster.obstacle():
        pytest.skip(reason)
    with slurm_cluster.cluster() as client:
        yield client


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("my rows.npy", planted(3000, 3, 12, 0.2, 10, 5, seed=0)[0])
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    yield tmp_path
    for log in tmp_path.glob("slurm-*.out"):
        print(log.read_text())


def submit(slurm, folder, name, *options, ranks):
    """The job's number, once all its ranks are waiting."""
    script = ROOT / "slurm" / f"{name}.sbatch"
    words = "sbatch", "--parsable", *options, script, "my rows.npy", "-o", f"{name}.h5", *FLAGS
    job = slurm(*words, PYTHON=sys.executable, PYTHONPATH=f"{folder}{os.pathsep}{ROOT}")
    wait_for(lambda: len(list(folder.glob(f"waiting-{job}-*"))) == ranks, f"{name} to start")
    return job


def state(slurm, job):
    return slurm("squeue", "--states=all", "-h", "-j", job, "-o", "%T")


def has_ended(slurm, job):
    """On its way a job passes through other states, such as SIGNALING and COMPLETING."""
    return state(slurm, job) in ("CANCELLED", "COMPLETED", "FAILED", "PENDING", "PREEMPTED")


def test_each_script_resumes_after_the_time_limit_signal(slurm, folder):
    jobs = {name: submit(slurm, folder, name, ranks=ranks) for name, ranks in RANKS.items()}
    for job in jobs.values():
        slurm("scontrol", "update", f"jobid={job}", "TimeLimit=4")  # so the signal is due
    for ranks in set(RANKS.values()):
        assert main(["my rows.npy", "-o", f"{ranks}.h5", "--islands", str(ranks), *FLAGS]) == 0

    for name, job in jobs.items():
        wait_for(lambda job=job: state(slurm, job) == "PENDING", f"{name} to requeue")
        slurm("scontrol", "update", f"jobid={job}", "TimeLimit=60")
    wait_for(lambda: not slurm("squeue", "-h"), "the jobs to end")

    for name, job in jobs.items():
        log = (folder / f"slurm-{job}.out").read_text()
        assert state(slurm, job) == "COMPLETED"
        assert log.count("stopped at checkpoint") == log.count("at generation 6") == 1
        assert "default MPI plugin did not join" in log
        assert_same_run(f"{RANKS[name]}.h5", f"{name}.h5")


def test_a_cancelled_job_keeps_its_checkpoint_and_stays_cancelled(slurm, folder):
    job = submit(slurm, folder, "cpu", "--ntasks-per-node=2", ranks=2)
    slurm("scancel", job)
    wait_for(lambda: has_ended(slurm, job), "the job to end")
    assert state(slurm, job) == "CANCELLED"
    assert "stopped at checkpoint" in (folder / f"slurm-{job}.out").read_text()
    assert (folder / f"ecsago-{job}.checkpoint.h5").exists()


@pytest.fixture
def site_plugin(slurm):
    """Gives the site a default that suits this MPI. It is srun that reads it, as it starts."""
    conf = Path(slurm("printenv", "SLURM_CONF"))
    plain = conf.read_text()
    conf.write_text(f"{plain}MpiDefault={'pmi2' if len(mpirun()) == 1 else 'pmix'}\n")
    yield
    conf.write_text(plain)


def test_slurm_keeps_its_say_in_pre_emption_and_its_working_plugin(slurm, folder, site_plugin):
    job = submit(slurm, folder, "cpu", "--partition=spare", "--ntasks-per-node=2", ranks=2)
    urgent = slurm("sbatch", "--parsable", "--nodelist=one", "--exclusive", "--wrap=true")

    log = folder / f"slurm-{job}.out"
    wait_for(lambda: "Pre-empted" in log.read_text() or has_ended(slurm, job), "the stop")
    assert state(slurm, job) in ("RUNNING", "SIGNALING")
    assert "stopped at checkpoint" in log.read_text()
    assert "default MPI plugin" not in log.read_text()
    slurm("scancel", job)  # as Slurm would at the grace time's end
    wait_for(lambda: state(slurm, urgent) == "COMPLETED", "the urgent job")


def test_the_scripts_differ_only_in_what_they_ask_for():
    texts = [(ROOT / "slurm" / f"{name}.sbatch").read_text() for name in RANKS]
    assert len({text.split("pipefail")[1].replace(" --backend cpu", "") for text in texts}) == 1


def test_tasks_label_their_own_inputs_and_a_terminal_runs_alone(slurm, folder):
    plugin, ours = f"--mpi={'pmi2' if len(mpirun()) == 1 else 'pmix'}", shlex.join(COMMAND)

    def srun(*words, terminal=False):
        line = shlex.join(["srun", "-N1", "-n2", *words])
        line = f"script -qec {shlex.quote(line)} /dev/null" if terminal else line
        return slurm("bash", "-c", f"{line} 2>&1; echo status $?", PYTHONPATH=str(ROOT))

    typed = f"[ $SLURM_PROCID = 1 ] || {ours} 'my rows.npy' -o r.h5 {shlex.join(FLAGS)}; exit $?"
    assert srun(plugin, "--pty", "bash", "-c", typed, terminal=True).endswith("status 0")
    for rank in (0, 1):
        np.save(f"{rank}.npy", np.load("my rows.npy")[: 10 + rank])
    for mpi in ("--mpi=none", plugin):
        own = f"{ours} predict r.h5 $SLURM_PROCID.npy -o {mpi[6:]}$SLURM_PROCID.h5"
        assert srun(mpi, "bash", "-c", own).endswith("status 0")
        assert [len(read(f"{mpi[6:]}{rank}.h5", "labels")) for rank in (0, 1)] == [10, 11]
    (folder / "script.py").write_text(IN_A_PASS.replace("t.npy", "my rows.npy"))
    said = srun(plugin, sys.executable, "script.py", "1")
    assert said.endswith("status 2") and said.count("was changed") == 1, said
