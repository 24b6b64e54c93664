"""Keeps Numba's compiled kernels in a folder that many nodes, and many versions, may share.

Numba's own files are numbered in an index. Two nodes can take one number, and a full disk can
leave an entry that points at older code. Here a file is named by its key, and is loaded only if it
is whole and says that it was compiled from this source for this processor.

This relies on Numba's private interfaces. Only jit.py imports it, and goes on if any of it fails.
"""

import hashlib
import pickle
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Number
from pathlib import Path
from types import CodeType
from typing import Any

import numba
from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from .collector import paused_collector
from .node_lock import node_lock, stop_locking


class NodeCache(FunctionCache):
    """Of a node's processes that miss a kernel, one compiles it and the others then load it.

    Locks are taken from caller to callee, so no two processes can wait for each other.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._lock_name = f"{self.cache_path} {function.__module__} {function.__qualname__}"
        self._locks = ExitStack()
        self._cache_file = KernelFiles(self.cache_path, self._impl.filename_base, function)

    @contextmanager
    def serving(self, dispatcher: Any) -> Iterator[None]:
        """For one compilation. However that ends, the dispatcher is left as Numba made it."""
        with global_compiler_lock, paused_collector(), self._locks, ExitStack() as undo:
            undo.callback(setattr, dispatcher, "_cache", dispatcher._cache)
            dispatcher._cache = self
            dispatcher.targetoptions["no_cfunc_wrapper"] = True  # C never calls a kernel
            undo.callback(dispatcher.targetoptions.pop, "no_cfunc_wrapper", None)
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba's own would import all that compiling needs
        if found := self._load_overload(signature, context):
            return found
        context.refresh()  # before any process waits for this one
        self._locks.enter_context(node_lock(self._lock_name))
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:  # a full disk, say. Each process must compile, so let all do so at once
            stop_locking()


class KernelFiles:
    """Takes the place of Numba's IndexDataCacheFile, for one function."""

    def __init__(self, folder: str, stem: str, function: Any) -> None:
        self._folder, self._stem, self._function = Path(folder), stem, function
        _source(function.__code__.co_filename)  # now: it may be replaced while the process runs

    def load(self, key: Any) -> Any:
        try:
            seal, _, code = self._path(key).read_bytes().partition(b"\n")
            if seal != self._seal(code):
                return None
        except OSError:
            return None
        saved_key, compiled = pickle.loads(code)
        return compiled if saved_key == key else None

    def save(self, key: Any, compiled: Any) -> None:
        path, code = self._path(key), dumps((key, compiled))
        part = path.with_suffix(f".{secrets.token_hex(8)}.part")
        try:
            part.write_bytes(self._seal(code) + b"\n" + code)
            part.replace(path)
        finally:
            part.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._stem}.{_digest(_target(), key)[:16]}.nbc"

    def _seal(self, code: bytes) -> bytes:
        return _digest(_target(), *_ingredients(self._function, set()), code).encode()


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()


@cache
def _target() -> tuple[str, ...]:
    """The real processor, which sets the vectors' width even under NUMBA_CPU_NAME=generic."""
    features = binding.get_host_cpu_features().flatten()
    return binding.get_host_cpu_name(), features, numba.__version__


def _ingredients(function: Any, seen: set[Any]) -> Iterator[Any]:
    """Its source, and the constants and kernels that are compiled into it from other files."""
    seen.add(function)
    yield _source(function.__code__.co_filename)
    for name in _names(function.__code__):
        value = function.__globals__.get(name)
        if isinstance(value, Number):
            yield value
        elif type(value).__module__.startswith("numba."):
            callee = getattr(value, "__wrapped__", function)
            if callee not in seen:
                yield from _ingredients(callee, seen)


def _names(code: CodeType) -> list[str]:
    inner = (part for part in code.co_consts if isinstance(part, CodeType))
    return [*code.co_names, *(name for part in inner for name in _names(part))]


@cache
def _source(file: str) -> str:
    return _digest(Path(file).read_bytes())
