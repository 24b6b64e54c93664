"""The one way that this package compiles with Numba."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from .collector import paused_collector
from .kernel_files import KernelFiles
from .node_lock import node_lock, stop_locking


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` without the GIL, cached on disk wherever there is somewhere to write."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(function, **options)
    if numba.extending.is_jitted(dispatcher):
        with suppress(RuntimeError, OSError):  # nowhere to write
            _NodeCache(function).serve(dispatcher)
    return dispatcher


class _NodeCache(FunctionCache):
    """Of a node's processes that miss a kernel, one compiles it and the others then load it.

    Locks are taken from caller to callee, so no two processes can wait for each other.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._lock_name = f"{self.cache_path} {function.__module__} {function.__qualname__}"
        self._locks = ExitStack()
        self._cache_file = KernelFiles(self.cache_path, self._impl.filename_base, function)

    def serve(self, dispatcher: Any) -> None:
        load_or_compile = dispatcher.compile

        def compile_and_unlock(signature: Any) -> Any:
            with global_compiler_lock, paused_collector(), self._locks:
                return load_or_compile(signature)

        dispatcher._cache, dispatcher.compile = self, compile_and_unlock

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
