"""Lets a node's processes take turns at work that only the first need do, such as compiling.

Each lock is one byte of an empty file among the temporary ones, where a network file system is
unlikely to be. The system frees a lock when its process ends, however it ends. A lock only saves
work, so where it cannot be had the work is done without it.
"""

import errno
import fcntl
import os
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

PATIENCE_SECONDS = 60.0  # the slowest kernel compiles in about 5
POLL_SECONDS = 2e-3

_in_use = True


@contextmanager
def node_lock(name: str) -> Iterator[None]:
    """Excludes this user's other processes on the node, but not this process's other threads."""
    place = zlib.crc32(os.fsencode(name)) >> 1
    held = _acquire(place)
    try:
        yield
    finally:
        if held:
            with suppress(OSError):
                fcntl.lockf(_file(), fcntl.LOCK_UN, 1, place)


def stop_locking() -> None:
    """From now on this process waits for no other, and makes none wait."""
    global _in_use
    _in_use = False


def _acquire(place: int) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while _in_use:
        try:
            fcntl.lockf(_file(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
            return True
        except OSError as error:
            if error.errno == errno.EAGAIN and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
            else:  # the holder is suspended, or there is no place for locks
                stop_locking()
    return False


@cache
def _file() -> int:
    """Never closed, since that would free all of this process's locks."""
    path = Path(tempfile.gettempdir(), f"ecsago-islands-{os.getuid()}.lock")
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
