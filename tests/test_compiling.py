"""A node compiles each kernel once, and trouble with locks or the cache never ends a run."""

import errno
import fcntl
import os
import signal
import subprocess
import sys

import pytest
from support import ROOT, run_script

from ecsago_islands.utils import jit, node_lock

RANKS = """
from concurrent.futures import ThreadPoolExecutor
from mpi4py import MPI
from ecsago_islands.utils.jit import kernel

@kernel
def inner(x):
    return x + 1

@kernel
def left(x):
    return 2 * inner(x)

@kernel
def right(x):
    return left(x) + inner(x)

kernels, rank = [inner, left, right], MPI.COMM_WORLD.rank
MPI.COMM_WORLD.Barrier()
calls = [(kernels[(rank + turn) % 3], x) for x in (1, 1.5) for turn in range(3)]
with ThreadPoolExecutor(2) as pool:
    total = sum(pool.map(lambda call: call[0](call[1]), calls))
assert total == 27
compiled = MPI.COMM_WORLD.reduce([f.__name__ for f in kernels for _ in f.stats.cache_misses])
if rank == 0:
    print(*sorted(compiled))
"""

HOLDER = """
import sys
from ecsago_islands.utils.node_lock import node_lock
with node_lock(sys.argv[1]):
    print(flush=True)
    sys.stdin.read()
"""


def test_ranks_compile_each_kernel_once_in_whatever_order_they_need_them(tmp_path):
    outcome = run_script(RANKS, tmp_path, ranks=3, env={"NUMBA_CACHE_DIR": str(tmp_path)})
    assert outcome.returncode == 0, outcome.stderr
    assert outcome.stdout.split() == ["inner", "inner", "left", "left", "right", "right"]


@pytest.fixture(autouse=True)
def locking(monkeypatch):
    monkeypatch.setattr(node_lock, "_in_use", True)


@pytest.fixture
def holder(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as held:
        assert held.stdout.readline()
        yield held


def test_a_killed_holder_frees_its_lock(holder, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr(node_lock.time, "sleep", lambda _: waits.append(holder.kill()))
    with node_lock.node_lock(str(tmp_path)):
        assert waits and node_lock._in_use
    assert holder.wait() == -signal.SIGKILL


def test_a_holder_that_never_ends_is_waited_for_once(holder, tmp_path, monkeypatch):
    monkeypatch.setattr(node_lock, "PATIENCE_SECONDS", 0.01)
    with node_lock.node_lock(str(tmp_path)):
        assert holder.poll() is None and not node_lock._in_use


@pytest.mark.parametrize(
    ("owner", "call", "code"),
    [(fcntl, "lockf", errno.ENOLCK), (jit.FunctionCache, "save_overload", errno.ENOSPC)],
)
def test_a_kernel_runs_with_no_locks_or_a_full_disk(owner, call, code, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(owner, call, refuse)
    assert jit.kernel(lambda x: x + 1)(1) == 2
    assert not node_lock._in_use
