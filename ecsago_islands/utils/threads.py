"""Our own threads on the host, and BLAS's."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeVar

from numpy.random import Generator, default_rng
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

_idle_pools: dict[int, list[ThreadPoolExecutor]] = defaultdict(list)  # by their number of threads
os.register_at_fork(after_in_child=_idle_pools.clear)


@contextmanager
def lent_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that nobody else is using, to be left with its work done. It is kept for the next
    caller, since starting threads takes longer than much of the work that they share.
    """
    try:
        pool = _idle_pools[threads].pop()
    except IndexError:
        pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise
    _idle_pools[threads].append(pool)


def thread_map(threads: int, work: Callable[..., T], *items: Iterable[Any]) -> list[T]:
    """As `map`. It gains where `work` spends its time in compiled code."""
    lists = [list(own) for own in items]
    if threads == 1 or len(lists[0]) == 1:
        return list(map(work, *lists))
    with lent_pool(threads) as pool:
        return list(pool.map(work, *lists))


def side_by_side(threads: int, here: Callable[[], T], beside: Callable[[], U]) -> tuple[T, U]:
    """Both results. `here` stays on the calling thread, so it may run passes."""
    if threads == 1:
        return here(), beside()
    with lent_pool(1) as pool:
        coming = pool.submit(beside)
        return here(), coming.result()


def ahead(items: Iterator[T]) -> Iterator[T]:
    """While the caller works on one of the `items`, a thread makes the next. None is no item."""
    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = maker.submit(next, items, None)
            yield item


def own_generators(rng: Generator, count: int) -> list[Generator]:
    """One for each piece of work, so that the order in which those run does not matter."""
    return [default_rng(seed) for seed in rng.integers(1 << 63, size=count)]


def serial_blas() -> AbstractContextManager[Any]:
    """Our own threads are the parallelism. BLAS's would compete with them and with other ranks,
    and could make a sum depend on how many cores there are.
    """
    return _libraries().limit(limits=1)


@cache
def _libraries() -> Any:
    """The search is slow, so it is made once. Only NumPy's BLAS is called, and that is loaded."""
    return ThreadpoolController().select(user_api="blas")
