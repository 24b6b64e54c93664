import logging
import math
from types import SimpleNamespace

import pytest

from ecsago_islands.config import Config
from ecsago_islands.parallel import devices
from ecsago_islands.parallel.communicator import Communicator
from ecsago_islands.parallel.launcher import check_library, find_launcher
from ecsago_islands.utils.errors import InputError


def test_a_batch_script_is_no_launcher():
    assert find_launcher({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}) is None


def test_mpirun_outranks_the_slurm_step_around_it():
    launcher = find_launcher({"SLURM_STEP_NUM_TASKS": "2", "PMI_SIZE": "8", "PMI_RANK": "5"})
    assert (launcher.size, launcher.rank) == (8, 5)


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
