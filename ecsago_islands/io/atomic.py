"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..utils.errors import InputError, WriteError


def _scratch_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


def check_writable(path: Path) -> None:
    """Fail now, rather than after the work, if `path` could not be written."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device, not a file")
        scratch = _scratch_name(path.resolve())
        scratch.touch(exist_ok=False)
        scratch.unlink()
    except FileNotFoundError:
        raise InputError(f"cannot write {path}: there is no folder {path.parent}") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def check_space(path: Path, size: int) -> None:
    usage = shutil.disk_usage(path.resolve().parent)
    if usage.total and usage.free < size:  # some network file systems report no size at all
        raise InputError(
            f"cannot write {path}: it needs {size / 1e6:,.1f} MB, "
            f"and its disk has {usage.free / 1e6:,.1f} MB free"
        )


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a name beside `path`. What is written there is flushed, then renamed to `path`."""
    target = path.resolve()
    scratch = _scratch_name(target)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        scratch.unlink(missing_ok=True)


def unused_name(path: Path) -> Path:
    """`path`, or a numbered neighbour if it is taken."""
    candidate, number = path, 0
    while candidate.exists():
        number += 1
        candidate = path.with_stem(f"{path.stem}.{number}")
    return candidate
