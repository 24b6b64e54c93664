"""What the ranks settle before they start: their devices, their settings and their plan."""

import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from ..backends.device import Device
from ..config import LOCAL_SETTINGS, Config
from ..utils.errors import InputError
from .communicator import Communicator
from .hosts import Hosts, hosting
from .plan import Plan
from .rows import Partition

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    config: Config  # with its backend, seed, islands and layout filled in
    comm: Communicator
    device: Device  # this rank's
    devices: tuple[str, ...]  # a description of each rank's
    plan: Plan

    @property
    def partition(self) -> Partition:
        return Partition(self.comm, sharded=self.plan.layout == "sharded", device=self.device)

    def hosting(self, islands: int) -> AbstractContextManager[Hosts | None]:
        return hosting(islands, self.comm)

    def on_root(self, work: Callable[[], T]) -> T:
        return self.comm.on_root(work)

    def describe(self) -> str:
        config, streamed = self.config, " and streamed" if self.plan.block_rows else ""
        return (
            f"preset {config.preset}, seed {config.seed}, islands {config.islands}, "
            f"ranks {len(self.devices)}, layout {config.layout}{streamed}, "
            f"backend {config.backend} ({self.devices[0]})"
        )


def resolve(config: Config, device: Device, comm: Communicator) -> Config:
    """Fill in the choices that all ranks must make alike."""
    drawn = comm.allgather(secrets.randbits(32))[0]
    with comm.collective_errors():
        return replace(
            config,
            backend=device.backend,
            seed=drawn if config.seed is None else config.seed,
            islands=config.islands or comm.size,
        )


def check_agreement(fingerprint: Callable[[], Any], config: Config, comm: Communicator) -> None:
    """Ranks that differ in their settings would hang, and in their rows would give a wrong answer.

    `fingerprint` sums up this rank's rows as a JSON value.
    """
    if comm.size == 1:
        return
    with comm.collective_errors():
        rows = fingerprint()
    settings = {key: value for key, value in asdict(config).items() if key not in LOCAL_SETTINGS}
    views = comm.allgather({"rows": rows, **settings})
    with comm.collective_errors():
        for rank, view in enumerate(views):
            if differing := [key for key in view if view[key] != views[0][key]]:
                raise InputError(
                    f"all ranks need the same rows and settings, but ranks 0 and {rank} "
                    f"differ in: {', '.join(differing)}"
                )
