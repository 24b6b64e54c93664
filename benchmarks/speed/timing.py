"""Clocks, and the ways of running a fit."""

import statistics
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import h5py

from ecsago_islands import ECSAGO
from ecsago_islands.backends.device import Device


@dataclass(frozen=True)
class Bench:
    device: Device
    folder: Path
    options: Namespace


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def median_seconds(work, repeats=5):
    """The median after a warm-up, and the last result."""
    result, times = work(), []
    for _ in range(repeats):
        seconds, result = timed(work)
        times.append(seconds)
    return statistics.median(times), result


def fit_seconds(X, repeats=5, **settings):
    return median_seconds(lambda: ECSAGO(random_state=0, **settings).fit_predict(X), repeats)


def run_python(*words, launcher=(), env=None):
    command = [*launcher, sys.executable, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done


def run_command(source, *flags, **how):
    """The command's wall time, and the path of its result."""
    result = source.with_suffix(".h5")
    words = "-m", "ecsago_islands", source, "-o", result, "--overwrite", "--seed", 0, *flags
    return timed(lambda: run_python(*words, **how))[0], result


def stage_seconds(result):
    with h5py.File(result) as file:
        return {stage: float(seconds[()]) for stage, seconds in file["timings"].items()}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
