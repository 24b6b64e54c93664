"""Keeps BLAS to one thread during a run."""

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def serial_blas() -> AbstractContextManager[Any]:
    """Our own threads are the parallelism. BLAS's would compete with them and with other ranks,
    and could make a sum depend on how many cores there are.
    """
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1)


@cache
def _libraries(with_scipy: bool) -> Any:
    """The search is slow, so it is repeated only once SciPy has brought its own BLAS."""
    return ThreadpoolController().select(user_api="blas")
