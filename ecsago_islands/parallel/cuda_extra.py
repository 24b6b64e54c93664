"""Which build of CuPy suits this host. launch/setup.sh chooses by the same rule."""

import re
import subprocess

OLDEST_FOR_CUDA_13 = 7.5  # compute capability. A V100 has 7.0, though its driver says CUDA 13


def remedy() -> str:
    """What to install, for a host whose GPU could not be used."""
    driver = re.search(r"CUDA[A-Za-z ]*Version *: *(\d+)", _nvidia_smi())
    if not driver:
        return (
            "Install the extra that fits: cuda13 where nvidia-smi shows CUDA 13 and the cards' "
            f"compute capability is {OLDEST_FOR_CUDA_13} or more, and else cuda12"
        )
    if int(driver[1]) < 12:
        return f"Update the driver: it is for CUDA {driver[1]}, and CuPy needs 12 or 13"
    cards = _nvidia_smi("--query-gpu=compute_cap", "--format=csv,noheader")
    oldest = min(map(float, re.findall(r"^\d+\.\d+", cards, re.MULTILINE)), default=None)
    if int(driver[1]) == 12 or oldest is None:
        extra, why = "cuda12", f"the driver is for CUDA {driver[1]}"
    elif oldest < OLDEST_FOR_CUDA_13:
        extra, why = "cuda12", f"CUDA 13 cannot compile for compute capability {oldest}"
    else:
        extra, why = "cuda13", f"the driver is for CUDA {driver[1]}"
    return f"Install the extra {extra} in place of any other CuPy, since {why}"


def _nvidia_smi(*options: str) -> str:
    try:
        command = ["nvidia-smi", *options]
        return subprocess.run(command, capture_output=True, text=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
