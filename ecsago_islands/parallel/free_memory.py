"""The memory that each rank can count on."""

import socket
from dataclasses import dataclass

from ..backends.passes import Device
from ..utils.memory import free_host_bytes, resident_bytes
from .communicator import Communicator


@dataclass(frozen=True)
class Room:
    """In bytes, for the rank that has least."""

    device: float  # free on its GPU, or on the host for the CPU backend
    host: float  # free on its host
    used: float  # of the host's, by the largest rank so far


def room_per_rank(device: Device, comm: Communicator, shared: bool = True) -> Room:
    """If `shared`, ranks on one node or one GPU divide it equally."""
    host = free = free_host_bytes(len(comm.node_ranks) if shared else 1)
    card = ""
    if device.backend == "cuda" and device.name:
        from ..backends.cuda.runtime import free_bytes

        free, card = free_bytes(device.gpu)
    cards = comm.share([socket.gethostname(), card])
    if card and shared:
        free /= cards.count(cards[comm.rank])
    devices, hosts, uses = zip(*comm.share([free, host, resident_bytes()]), strict=True)
    return Room(min(devices), min(hosts), max(uses))
