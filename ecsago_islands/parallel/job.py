"""Makes the ranks agree. Ranks that differ in their settings would hang, and in their rows would
mislead.
"""

import hashlib
import secrets
from dataclasses import asdict, replace

import numpy as np

from ..backends.passes import Device
from ..config import LOCAL_SETTINGS, Config
from ..preprocess.stored import pick
from ..preprocess.table import Table
from ..utils.errors import InputError
from .communicator import Communicator

PROBE_ROWS = 256


def resolve(config: Config, device: Device, comm: Communicator) -> Config:
    """Fill in the choices that all ranks must make alike."""
    drawn = comm.share(secrets.randbits(32))[0]
    with comm.together():
        return replace(
            config,
            backend=device.backend,
            seed=drawn if config.seed is None else config.seed,
            islands=config.islands or comm.size,
        )


def check_agreement(table: Table, config: Config, comm: Communicator) -> None:
    if comm.size == 1:
        return
    values = table.values
    step = 1 if table.stored else -(-len(values) // PROBE_ROWS)  # not to read others' shares
    with comm.together():
        probe = pick(values, np.arange(0, min(len(values), step * PROBE_ROWS), step))
    settings = {key: value for key, value in asdict(config).items() if key not in LOCAL_SETTINGS}
    rows = [values.shape, hashlib.sha256(probe.tobytes()).hexdigest()]
    views = comm.share({"rows": rows, **settings})
    with comm.together():
        for rank, view in enumerate(views):
            if differing := [key for key in view if view[key] != views[0][key]]:
                raise InputError(
                    f"all ranks need the same rows and settings, but ranks 0 and {rank} "
                    f"differ in: {', '.join(differing)}"
                )
