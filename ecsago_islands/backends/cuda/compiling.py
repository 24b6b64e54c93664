"""Compiles the kernels. Of a node's processes, one does so and the others load CuPy's cache."""

import os
import threading
from contextlib import nullcontext
from functools import cache
from typing import Any

from ...utils.node_lock import node_lock
from .disk_cache import import_cupy, on_disk
from .source import OPTIONS, kernel_source

cupy = import_cupy()
_locks: dict[tuple[str, int], threading.Lock] = {}


@cache
def compiled(file: str, name: str, columns: int) -> Any:
    return module_of(file, columns).get_function(name)


def module_of(file: str, columns: int) -> Any:
    """If another thread is compiling it, this one waits for that."""
    with _locks.setdefault((file, columns), threading.Lock()):
        return _shared_module(kernel_source(file, columns))


def empty_kernel() -> Any:
    """Takes no lock: its cost is that of starting the compiler, which every process must do."""
    return _module('extern "C" __global__ void empty() {}').get_function("empty")


@cache
def _shared_module(source: str) -> Any:
    with node_lock(os.environ.get("CUPY_CACHE_DIR", "") + source) if on_disk() else nullcontext():
        return _module(source)


def _module(source: str) -> Any:
    """Its kernels run on any GPU: CuPy loads them again on each."""
    module = cupy.RawModule(code=source, options=OPTIONS)
    module.compile()
    return module
