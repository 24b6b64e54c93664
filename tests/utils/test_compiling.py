"""A node compiles each kernel once, and trouble with locks or the cache never ends a run."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from types import ModuleType

import pytest
from support import ROOT, run_script

from ecsago_islands.utils import jit, kernel_files, node_lock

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
    [(fcntl, "lockf", errno.ENOLCK), (kernel_files.FunctionCache, "save_overload", errno.ENOSPC)],
)
def test_a_kernel_runs_with_no_locks_or_a_full_disk(owner, call, code, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(owner, call, refuse)
    assert jit.kernel(lambda x: x + 1)(1) == 2
    assert not node_lock._in_use


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Loads a kernel as a new process would. It returns a value, and whether it was compiled."""
    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def load(name, text, **names):
        path, module = tmp_path / f"{name}.py", ModuleType(name)
        path.write_text(f"@kernel\ndef {name}(x):\n    return {text}\n")
        vars(module).update(names, kernel=jit.kernel)
        monkeypatch.setitem(sys.modules, name, module)
        exec(compile(path.read_text(), str(path), "exec"), vars(module))
        return getattr(module, name)

    def run(lanes=8, inner="x"):
        kernel_files._source.cache_clear()
        outer = load("outer", "LANES * inner(x)", LANES=lanes, inner=load("inner", inner))
        return outer(1), bool(outer.stats.cache_misses)

    return run


def test_each_processor_type_gets_its_own_code(start, monkeypatch, tmp_path):
    assert [start(), start()] == [(8, True), (8, False)]
    (first,) = tmp_path.glob("cache/*/outer*")
    with monkeypatch.context() as other:
        other.setattr(kernel_files, "_target", lambda: ("another processor",))
        assert [start(), start()] == [(8, True), (8, False)]
    assert start() == (8, False)
    (second,) = set(tmp_path.glob("cache/*/outer*")) - {first}
    second.replace(first)
    assert start() == (8, True)


def test_a_change_in_another_file_outdates_a_kernel(start):
    assert [start(), start(lanes=16), start(16, "x + 1")] == [(8, True), (16, True), (32, True)]


def test_a_damaged_file_is_compiled_again(start, tmp_path):
    start()
    (file,) = tmp_path.glob("cache/*/outer*")
    whole = file.read_bytes()
    for damaged in (b"", whole[:-99], whole[:2000] + bytes(500) + whole[2500:]):
        file.write_bytes(damaged)
        assert start() == (8, True)
    assert start() == (8, False)


def test_a_disk_that_fills_leaves_no_part_and_no_old_code_in_use(start, tmp_path, monkeypatch):
    def fill(path, content):
        path.write_text("half")
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    start()
    monkeypatch.setattr(kernel_files.Path, "write_bytes", fill)
    assert [start(inner="2 * x"), start(inner="2 * x")] == [(16, True), (16, True)]
    assert not list(tmp_path.glob("cache/*/*.part"))


# Each change is tried in a fork, so that Numba starts only once.
CHANGED_NUMBA = """
import os, sys
import numba
from numba.core import caching, compiler_lock, cpu, dispatcher, serialize

numba.njit(lambda: 0)()  # Numba's own modules import the names before they go

def changed(*arguments):
    raise TypeError("takes other arguments now")

def ours():  # for what Numba itself must still find
    from ecsago_islands.utils import kernel_files
    return kernel_files

for number, change in enumerate(sys.argv[1:]):
    if not os.fork():
        break
    os.wait()
else:
    sys.exit()
sys.stdout, sys.stderr = (open(f"{number}.{name}", "w", buffering=1) for name in ("out", "err"))
os.environ["NUMBA_CACHE_DIR"] = f"cache{number}"
numba.config.reload_config()
exec(change)
from ecsago_islands.utils.jit import kernel

@kernel
def inner(x):
    return x + 1

@kernel
def outer(x):
    return 2 * inner(x) / (x - 1)

print(outer(3), outer(1.0))
os._exit(0)
"""
CHANGES = {
    "import: no cache class": "del caching.FunctionCache",
    "import: no compiler lock": "sys.modules[compiler_lock.__name__] = None",
    "import: no dumps": "del serialize.dumps",
    "decoration: constructor": "caching.FunctionCache.__init__ = changed",
    "decoration: attributes": "caching.FunctionCache.__init__ = lambda self, function: None",
    "compile: lock": "ours().global_compiler_lock = object()",
    "compile: runtime": "ours().rtsys = object()",
    "compile: loading": "del caching.Cache._load_overload",
    "compile: key": "caching.Cache._index_key = changed",
    "compile: saving": "caching.Cache.save_overload = changed",
    "compile: option": "del cpu.CPUTargetOptions.__mro__[1].no_cfunc_wrapper",
    "compile: dispatcher's cache": (
        "import inspect, textwrap\n"
        "for name in '__init__', 'compile':\n"
        "    text = textwrap.dedent(inspect.getsource(getattr(dispatcher.Dispatcher, name)))\n"
        "    exec(text.replace('self._cache ', 'self._store ').replace('._cache.', '._store.'),\n"
        "         vars(dispatcher))\n"
        "    setattr(dispatcher.Dispatcher, name, vars(dispatcher).pop(name))"
    ),
}


def test_kernels_run_with_one_warning_if_numba_changes(tmp_path):
    assert run_script(CHANGED_NUMBA, tmp_path, *CHANGES.values()).returncode == 0
    for number, change in enumerate(CHANGES):
        out, err = ((tmp_path / f"{number}.{name}").read_text() for name in ("out", "err"))
        assert out.split() == ["4.0", "inf"], (change, err)
        assert err.count("the kernel cache does not work") == 1, change


def test_a_kernel_runs_if_numba_stops_calling_its_compile_method(tmp_path, monkeypatch):
    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", str(tmp_path))
    add_one = jit.kernel(lambda x: x + 1)
    del add_one.compile
    assert add_one(1) == 2 and not list(tmp_path.glob("*/*"))


def test_an_error_in_a_kernel_is_not_blamed_on_the_cache(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", str(tmp_path))
    first = jit.kernel(lambda x: x[0])
    with pytest.raises(jit.numba.TypingError):
        first(1)
    assert first((1, 2)) == 1 and list(tmp_path.glob("*/*.nbc"))
    assert node_lock._in_use and not caplog.text


# What CuPy 14 does with its cache: it makes the folder when imported, and writes after compiling.
CUPY = """
import os, pathlib, types

folder = os.environ["CUPY_CACHE_DIR"]
os.makedirs(folder, exist_ok=True)

def compile_module(source):
    if os.environ.get("CUPY_CACHE_IN_MEMORY") != "1":
        pathlib.Path(folder, "kernel").write_text(source)
    return source.upper()

cuda = types.SimpleNamespace(runtime=None)
cuda.compiler = types.SimpleNamespace(_compile_module_with_cache=compile_module)
"""
COMPILE = """
from ecsago_islands.backends.cuda import devices, disk_cache
print(devices.cupy.cuda.compiler._compile_module_with_cache("code"), disk_cache.on_disk())
"""


@pytest.mark.parametrize("cache", ["fine", "full", "file/folder"])
def test_cupy_compiles_whatever_the_state_of_its_cache(cache, tmp_path):
    (tmp_path / "cupy.py").write_text(CUPY)
    (tmp_path / "file").touch()
    (tmp_path / "full").mkdir()
    (tmp_path / "full/kernel").symlink_to("/dev/full")
    outcome = run_script(COMPILE, tmp_path, env={"CUPY_CACHE_DIR": cache})
    assert outcome.stdout.split() == ["CODE", str(cache == "fine")], outcome.stderr


def test_cupy_is_imported_if_its_private_function_goes(tmp_path):
    (tmp_path / "cupy.py").write_text(CUPY + "del cuda.compiler._compile_module_with_cache")
    script = "from ecsago_islands.backends.cuda import devices; print(devices.cupy.__name__)"
    outcome = run_script(script, tmp_path, env={"CUPY_CACHE_DIR": "fine"})
    assert outcome.stdout.split() == ["cupy"], outcome.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("cache", ["/proc", "/proc/absent"])
def test_the_real_cupy_runs_kernels_with_an_unwritable_cache(cache, tmp_path):
    script = "from ecsago_islands.cli import main; main(['doctor'])"
    outcome = run_script(script, tmp_path, env={"CUPY_CACHE_DIR": cache})
    assert "kernel ok" in outcome.stdout and "GPU none" not in outcome.stdout, outcome.stdout
