"""Our own threads on the host, and BLAS's."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")


def thread_map(threads: int, work: Callable[..., T], *items: Iterable[Any]) -> list[T]:
    """As `map`. It gains where `work` spends its time in compiled code."""
    if threads == 1:
        return list(map(work, *items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, *items))


def serial_blas() -> AbstractContextManager[Any]:
    """Our own threads are the parallelism. BLAS's would compete with them and with other ranks,
    and could make a sum depend on how many cores there are.
    """
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1)


@cache
def _libraries(with_scipy: bool) -> Any:
    """The search is slow, so it is repeated only once SciPy has brought its own BLAS."""
    return ThreadpoolController().select(user_api="blas")
