"""The one way that this package compiles with Numba.

Its cache, in kernel_files.py, needs Numba's private interfaces. If using them fails, at whatever
step, the kernel is compiled by plain Numba with no cache. Numba's `cache=True` would not be a safe
fallback: it raises on a full disk, and can load the wrong code from a folder that nodes share.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba

from .node_lock import stop_locking

log = logging.getLogger(__name__)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` without the GIL, cached on disk wherever there is somewhere to write."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    if numba.extending.is_jitted(dispatcher):
        try:
            _add_cache(dispatcher, function)
        except Exception:
            _note_no_cache()
    return dispatcher


def _add_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    from .kernel_files import NodeCache  # here, so that its private imports may fail too

    try:
        node_cache = NodeCache(function)
    except (RuntimeError, OSError):  # nowhere to write
        return
    plain_compile = dispatcher.compile

    def compile_with_cache(*arguments: Any, **options: Any) -> Any:
        with suppress(Exception), node_cache.serving(dispatcher):
            return plain_compile(*arguments, **options)
        compiled = plain_compile(*arguments, **options)  # an error in the kernel is raised again
        _note_no_cache()
        return compiled

    dispatcher.compile = compile_with_cache


@cache
def _note_no_cache() -> None:
    stop_locking()  # each process must compile, so let all do so at once
    log.warning(
        "the kernel cache does not work with Numba %s, so every run compiles its kernels. "
        "Upgrade ecsago-islands, or install an older Numba",
        numba.__version__,
    )
