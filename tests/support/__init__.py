"""Data and real processes for the tests."""

import os
import shutil
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pytest
from sklearn.preprocessing import normalize

from ecsago_islands.search.population import Population

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "ecsago_islands"]


def blobs(sizes=(300, 200, 100), columns=2, gap=20.0, seed=0):
    """Well-separated unit Gaussians along a diagonal, shuffled, and their labels."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), columns)) + gap * y[:, None], y


def ellipsoid(rows, columns):
    """A Gaussian whose deviations fall from 1, as those of principal components do."""
    return np.random.default_rng(0).normal(size=(rows, columns)) / np.arange(1, columns + 1) ** 0.7


def topics(rows, classes, columns=48, blur=1.3):
    """Unit-length rows in classes that touch, each spread mostly along directions of its own."""
    rng = np.random.default_rng(0)
    means = rng.normal(size=(classes, columns))
    spreads = rng.normal(size=(classes, 8, columns)) / np.arange(2, 10)[:, None] ** 0.7
    y = rng.integers(classes, size=rows)
    X = means[y] + np.einsum("ij,ijk->ik", rng.normal(size=(rows, 8)), spreads[y])
    X += blur * rng.normal(size=X.shape)
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def line_population(places, fitness, sigma2=1.0):
    """Individuals on a line."""
    count = len(places)
    return Population(
        np.array(places, np.float32).reshape(count, 1),
        np.full(count, sigma2, float),
        np.array(fitness, float),
        np.ones(count),
        np.ones(count),
        np.full((count, 2), 0.5),
    )


def read(path, name):
    with h5py.File(path) as file:
        return file[name][()]


def assert_same_run(first, second):
    for name in (
        "labels",
        "leaves",
        "prototypes/centers",
        "history/mean_fitness",
        "migrations/accepted",
    ):
        assert np.array_equal(read(first, name), read(second, name)), name


@cache
def gpu_problem():
    from ecsago_islands.parallel.devices import find_gpu

    return find_gpu(0)[2]


@cache
def mpirun():
    """The launcher beside this Python, whose library hides any other, or else the site's."""
    path = shutil.which("mpirun", path=Path(sys.executable).parent) or shutil.which("mpirun")
    if path is None:
        pytest.skip("there is no mpirun")
    version = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    if "Open MPI" in version or "OpenRTE" in version:
        return [path, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    return [path]


def execute(command, cwd, ranks=None, env=None, timeout=120):
    """Run a command, under mpirun if `ranks` is given. A hang fails the test."""
    command = [*mpirun(), "-n", ranks, *command] if ranks else command
    search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": search, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            pytest.fail(f"{command} did not end in {timeout} s")
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def run_script(text, cwd, *arguments, **options):
    script = Path(cwd) / "script.py"
    script.write_text(text)
    return execute([sys.executable, script, *arguments], cwd, **options)


def directions(groups, each, columns):
    rng, y = np.random.default_rng(1), np.arange(groups * each) % groups
    means, offsets = (normalize(rng.normal(size=(n, columns))) for n in (groups, len(y)))
    return normalize(means[y] + 0.7 * offsets), y
