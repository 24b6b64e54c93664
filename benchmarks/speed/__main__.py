"""Measures every speed and memory figure. GPU parts are left out where there is no GPU."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from ecsago_islands.config import Config
from ecsago_islands.parallel.communicator import Communicator
from ecsago_islands.parallel.devices import choose_device

from .timing import Bench

PARTS = (
    "gpu_passes",
    "gpu_fits",
    "gpu_front",
    "gpu_command",
    "cpu_passes",
    "cpu_fits",
    "cpu_embeddings",
    "ranks",
    "start_up",
)


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), "a CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--data", help="the folder of labelled sets, for the fits on embeddings")
    parser.add_argument("--launcher", default="mpirun", help="without its -n")
    parser.add_argument("--time-limit", type=float, default=300, help="for HDBSCAN, in seconds")
    parser.add_argument("--scratch", type=Path, help="a folder with 14 GB free")
    options = parser.parse_args()

    device = choose_device(Config(), Communicator())
    print(f"{device.name or 'No GPU'}; {processor()}, {device.threads} of {os.cpu_count()} cores")
    for part in options.parts:
        if device.backend == "cuda" or not part.startswith("gpu"):
            module = importlib.import_module(f"{__package__}.{part}")
            print(f"\n## {module.__doc__}", flush=True)
            with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
                module.measure(Bench(device, Path(folder), options))


if __name__ == "__main__":
    main()
