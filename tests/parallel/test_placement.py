import logging
import math
from types import SimpleNamespace

import pytest

from ecsago_islands.config import Config
from ecsago_islands.parallel import devices
from ecsago_islands.parallel.communicator import Communicator
from ecsago_islands.parallel.launcher import check_library, check_world, find_launcher
from ecsago_islands.utils.cgroups import cpu_quota
from ecsago_islands.utils.errors import InputError


def test_a_batch_script_is_no_launcher():
    assert find_launcher({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}) is None


def test_mpirun_outranks_the_slurm_step_around_it():
    launcher = find_launcher({"SLURM_STEP_NUM_TASKS": "2", "PMI_SIZE": "8", "PMI_RANK": "5"})
    assert (launcher.size, launcher.rank) == (8, 5)


STEP = {"SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0"}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"PMI_ID": "3", "PMI_PORT": "node:4000"}, (3, None)),
        ({"PMI_ID": "3", "PMI_PORT": "node:4000", **STEP}, (3, None)),
        ({"PALS_RANKID": "2", "PMI_RANK": "2"}, (2, None)),
        ({"PALS_RANKID": "0", "PMI_RANK": "0", **STEP}, (0, None)),
        ({"PALS_RANKID": "2", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "2"}, (2, 4)),
        ({"ALPS_APP_PE": "5"}, (5, None)),
        ({"MV2_COMM_WORLD_RANK": "1", "MV2_COMM_WORLD_SIZE": "2", "PMI_ID": "1"}, (1, 2)),
        ({"PMI_RANK": "1"}, (1, None)),
        ({"PMIX_RANK": "0", **STEP}, None),
        ({"PMI_SIZE": "1", "PMI_RANK": "0"}, None),
        ({"PMI_ID": "", "PMIX_RANK": "none"}, None),
    ],
)
def test_launchers_that_give_no_size_are_seen(environment, expected):
    launcher = find_launcher(environment)
    assert (launcher and (launcher.rank, launcher.size)) == expected


@pytest.mark.parametrize(
    "environment",
    [
        {"PALS_RANKID": "1"},
        {"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "2"},
        {"PMI_ID": "0", "MPI_LOCALNRANKS": "2"},
    ],
)
def test_a_mismatch_is_caught_without_the_size(environment):
    check_world(find_launcher(environment), "MPICH", world_size=2)
    with pytest.raises(InputError, match="started several ranks"):
        check_world(find_launcher(environment), "MPICH", world_size=1)


def test_open_mpis_launcher_is_refused_with_mpich():
    launcher = find_launcher({"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "0"})
    check_library(launcher, "Open MPI v4.1.4")
    with pytest.raises(InputError, match="MPI4PY_LIBMPI"):
        check_library(launcher, "MPICH Version: 5.0")


def test_ranks_share_only_the_cores_they_overlap_on():
    node, left, right = range(16), range(8), range(8, 16)
    assert devices.thread_share(node, [node] * 4, math.inf) == 4
    assert devices.thread_share(left, [left, left, right], math.inf) == 4
    assert devices.thread_share(node, [node] * 32, math.inf) == 1
    assert devices.thread_share(node, [node] * 2, quota=4) == 2


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


V1 = "cgroup cgroup rw,cpu,cpuacct"
V2 = "cgroup2 cgroup2 rw,nsdelegate"


@pytest.mark.parametrize(
    ("group", "top", "kind", "files", "cores"),
    [
        ("3:cpu,cpuacct:/", "/", V1, version_1("/c", 250_000), 3),
        ("3:cpu,cpuacct:/", "/", V1, version_1("/c", -1), math.inf),
        ("3:cpu,cpuacct:/a/b", "/", V1, version_1("/c/a", 200_000) | version_1("/c/a/b", -1), 2),
        ("3:cpu,cpuacct:/docker/a", "/docker/a", V1, version_1("/c", 400_000), 4),
        ("3:cpu,cpuacct:/docker/a/b", "/docker/a", V1, version_1("/c/b", 50_000), 1),
        ("3:cpuset:/a", "/", V1, version_1("/c/a", 100_000), math.inf),
        ("0::/", "/", V2, {"/c/cpu.max": "150000 100000\n"}, 2),
        ("0::/a/b", "/", V2, {"/c/a/cpu.max": "30000 10000", "/c/a/b/cpu.max": "max 10000"}, 3),
        ("0::/a/b", "/", V2, {"/c/a/cpu.max": "80000 10000", "/c/a/b/cpu.max": "50000 10000"}, 5),
    ],
)
def test_the_least_cpu_quota_of_the_enclosing_groups_counts(group, top, kind, files, cores):
    mount = f"37 36 0:33 {top} /c rw,relatime shared:9 - {kind}\n"
    files = files | {"/proc/self/cgroup": f"{group}\n", "/proc/self/mountinfo": mount}
    assert cpu_quota(lambda path: files.get(str(path), "")) == cores


@pytest.mark.parametrize(
    ("environment", "places", "expected"),
    [
        ({"MPI_LOCALRANKID": "3", "SLURM_LOCALID": "0"}, [2, 3], 3),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": "3"}, [2, 3], 3),
        ({"SLURM_LOCALID": "0"}, [0, 0], 1),  # that of an unknown launcher's daemon
        ({}, [None, None], 1),
    ],
)
def test_the_launcher_numbers_a_nodes_ranks_if_it_can(environment, places, expected, monkeypatch):
    monkeypatch.setattr(devices.os, "environ", environment)
    second = SimpleNamespace(rank=1, node_ranks=[0, 1], allgather=lambda _: places)
    assert devices.local_rank(second) == expected


def test_an_unusable_gpu_is_a_warning_for_auto_and_an_error_for_cuda(monkeypatch, caplog):
    monkeypatch.setattr(devices, "find_gpu", lambda rank: (0, "", "the driver is too old"))
    monkeypatch.setattr(devices, "gpu_present", lambda: True)
    with caplog.at_level(logging.WARNING):
        assert devices.choose_device(Config(backend="auto"), Communicator()).backend == "cpu"
    assert "the driver is too old" in caplog.text
    with pytest.raises(InputError, match="the driver is too old"):
        devices.choose_device(Config(backend="cuda"), Communicator())


@pytest.mark.gpu
def test_ranks_take_gpus_in_turn(monkeypatch):
    import cupy

    monkeypatch.setenv("MPI_LOCALRANKID", str(cupy.cuda.runtime.getDeviceCount()))
    device = devices.choose_device(Config(), Communicator())
    assert (device.backend, device.gpu) == ("cuda", 0)
