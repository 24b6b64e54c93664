"""Examines each rank's set-up, and says how to fix what is wrong."""

import os
import socket
from collections import Counter
from contextlib import closing
from typing import Any

import numpy as np

from ..backends.device import Device
from ..backends.factory import open_backend
from ..parallel.communicator import Communicator
from ..parallel.cuda_extra import remedy
from ..parallel.devices import find_gpu, gpu_present, local_rank, threads_for

COLLECTIVE_VALUES = 1 << 17  # per rank: too many to be sent eagerly


def examine(comm: Communicator) -> bool:
    """Print a line for each rank, and then advice. Returns whether jobs can run as they should."""
    threads = threads_for(None, comm)
    gpu, name, no_gpu = find_gpu(local_rank(comm))
    device = Device("cpu", threads) if no_gpu else Device("cuda", threads, gpu, name)
    library, no_mpi = _mpi_library()
    kernel, collective = _try_kernel(device), _try_collective(comm)
    uuid, strays = ("", []) if no_gpu else _cards(gpu)
    mine = {
        "host": socket.gethostname(),
        "MPI": library,
        "GPU": "none" if no_gpu else f"{gpu}, {name}, UUID {uuid}",
        "threads": threads,
        "kernel": kernel,
        "collective": collective,
    }
    facts = {"no_gpu": no_gpu, "present": gpu_present(), "no_mpi": no_mpi, "cores": os.cpu_count()}
    facts |= {"uuid": uuid, "strays": strays, "remedy": remedy() if no_gpu else ""}
    ranks = comm.allgather(mine | facts)
    for rank, report in enumerate(ranks):
        print(f"rank {rank}: " + "; ".join(f"{key} {report[key]}" for key in mine))
    problems, notes = _problems(ranks), _notes(ranks)
    for line in [*(f"problem: {text}" for text in problems), *(f"note: {text}" for text in notes)]:
        print(line)
    if not problems:
        print("No problem found.")
    return not problems


def _mpi_library() -> tuple[str, str]:
    """Its name, or the reason why there is none."""
    try:
        from ..parallel.mpi import load_library

        return load_library(), ""
    except (ImportError, RuntimeError) as error:
        return "none", str(error).splitlines()[0]


def _cards(gpu: int) -> tuple[str, list[str]]:
    """The UUID of this rank's GPU, and those of the others on which it holds a context."""
    from ..backends.cuda.devices import contexts, gpu_uuid

    others = [other for other, used in enumerate(contexts()) if used and other != gpu]
    return gpu_uuid(gpu), [gpu_uuid(other) for other in others]


def _try_kernel(device: Device) -> str:
    """On streamed rows, so that a worker thread uses the device too."""
    rows = np.array([[0, 0], [1, 0], [0, 2], [10, 0]], np.float32)
    try:
        with closing(open_backend(rows, device, block_rows=2)) as backend:
            sums = backend.ball_sums(rows[:1], np.array([5.0]))
    except Exception as error:  # whatever it is, reporting it is this command's job
        return f"failed ({type(error).__name__}: {' '.join(str(error).split())[:300]})"
    return "ok" if (sums.count[0], sums.d2[0]) == (3, 5) else "failed (a wrong sum)"


def _try_collective(comm: Communicator) -> str:
    joined = comm.concatenate(np.full(COLLECTIVE_VALUES, comm.rank, np.int32))
    return (
        "ok" if np.array_equal(joined, np.arange(comm.size).repeat(COLLECTIVE_VALUES)) else "failed"
    )


def _problems(ranks: list[dict[str, Any]]) -> list[str]:
    found = []
    for number, rank in enumerate(ranks):
        if rank["kernel"] != "ok":
            found.append(
                f"a kernel failed on rank {number}. Check that CuPy's build fits the driver and "
                "the card, and that the libraries have the versions that the package asks for."
            )
        if rank["collective"] != "ok":
            found.append(
                f"rank {number} received wrong data. Use one MPI library on all hosts, and report "
                "this to whoever runs the network."
            )
        if rank["no_gpu"] and (rank["present"] or not all(other["no_gpu"] for other in ranks)):
            found.append(
                f"rank {number} cannot use a GPU, so the whole job would use the CPU: "
                f"{rank['no_gpu']}. {rank['remedy']}. Give every task a GPU (--gpus-per-task=1; "
                "docker --gpus all; apptainer --nv)."
            )
        for stray in rank["strays"]:
            if owners := [owner for owner, other in enumerate(ranks) if other["uuid"] == stray]:
                found.append(
                    f"rank {number} holds a context on rank {owners[0]}'s GPU, UUID {stray}. That "
                    "takes memory there, and fails in exclusive-process mode. Let each rank see "
                    "only its own GPU (--gpus-per-task=1, or CUDA_VISIBLE_DEVICES)."
                )
    if len({rank["MPI"] for rank in ranks}) > 1:
        found.append("the ranks have different MPI libraries. Load the same one on every host.")
    return found


def _notes(ranks: list[dict[str, Any]]) -> list[str]:
    found, first = [], ranks[0]
    if first["no_mpi"]:
        found.append(
            f"there is no MPI library ({first['no_mpi']}), so only one rank can run. Load your "
            "site's MPI, or install the mpich extra."
        )
    if all(rank["no_gpu"] and not rank["present"] for rank in ranks):
        found.append(f"no GPU is in sight, so jobs will use the CPU: {first['no_gpu']}.")
    cards = Counter((rank["host"], rank["uuid"]) for rank in ranks if not rank["no_gpu"])
    for (host, card), count in cards.items():
        if count > 1:
            found.append(
                f"{count} ranks share the GPU with UUID {card} on {host}. One each is quicker."
            )
    neighbours = [rank for rank in ranks if rank["host"] == first["host"]]
    busy = sum(rank["threads"] for rank in neighbours)
    if 2 * busy <= (first["cores"] or 1):
        found.append(
            f"the ranks on {first['host']} use {busy} of its {first['cores']} cores. For more, add "
            "--bind-to none to Open MPI's mpirun or --cpus-per-task to srun, or unset "
            "OMP_NUM_THREADS."
        )
    return found
