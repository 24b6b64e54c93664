"""The memory that each rank can count on."""

import socket
from dataclasses import dataclass

from ..backends.device import Device
from ..utils.memory import free_host_bytes, resident_bytes
from .communicator import Communicator


@dataclass(frozen=True)
class FreeMemory:
    """In bytes, for the rank that has least."""

    device: float  # free on its GPU, or on the host for the CPU backend
    host: float  # free on its host
    used: float  # of the host's, by the largest rank so far


def free_per_rank(device: Device, comm: Communicator, shared: bool = True) -> FreeMemory:
    """If `shared`, ranks on one node or one GPU divide it equally. A MIG slice is a GPU."""
    host = free = free_host_bytes(len(comm.node_ranks) if shared else 1)
    card = ""
    if device.backend == "cuda" and device.name:
        from ..backends.cuda.devices import free_bytes, gpu_uuid

        free, card = free_bytes(device.gpu), gpu_uuid(device.gpu)
    cards = comm.allgather([socket.gethostname(), card])
    if card and shared:
        free /= cards.count(cards[comm.rank])
    devices, hosts, uses = zip(*comm.allgather([free, host, resident_bytes()]), strict=True)
    return FreeMemory(min(devices), min(hosts), max(uses))
