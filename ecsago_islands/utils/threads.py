"""Our own threads on the host, and BLAS's."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from numpy.random import Generator, default_rng
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")


def thread_map(threads: int, work: Callable[..., T], *items: Iterable[Any]) -> list[T]:
    """As `map`. It gains where `work` spends its time in compiled code."""
    if threads == 1:
        return list(map(work, *items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, *items))


def side_by_side(threads: int, here: Callable[[], T], beside: Callable[[], U]) -> tuple[T, U]:
    """Both results. `here` stays on the calling thread, so it may run passes."""
    if threads == 1:
        return here(), beside()
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(beside)
        return here(), coming.result()


def own_generators(rng: Generator, count: int) -> list[Generator]:
    """One for each piece of work, so that the order in which those run does not matter."""
    return [default_rng(seed) for seed in rng.integers(1 << 63, size=count)]


def serial_blas() -> AbstractContextManager[Any]:
    """Our own threads are the parallelism. BLAS's would compete with them and with other ranks,
    and could make a sum depend on how many cores there are.
    """
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1)


@cache
def _libraries(with_scipy: bool) -> Any:
    """The search is slow, so it is repeated only once SciPy has brought its own BLAS."""
    return ThreadpoolController().select(user_api="blas")
