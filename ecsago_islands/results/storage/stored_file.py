"""Reads a result or a checkpoint, which may be damaged.

HDF5 can loop for ever or crash on damaged metadata. So a file that has no seal to vouch for its
bytes is first read on trial, by a process that runs this module and has a time limit.
"""

import io
import json
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import h5py

from ...utils.errors import InputError
from ...utils.limits import ANY_EXPANSION_BYTES, MOST_EXPANSION
from .checksums import check_values, is_sealed

# The processor time that each dataset may take, and more for each of its numbers or texts.
TRIAL_SECONDS, NUMBER_SECONDS, TEXT_SECONDS = 2, 2e-7, 2e-5
CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGKILL)
REFUSED = 3  # the trial's status if HDF5 raised an error

Source = Path | bytes


@dataclass(frozen=True)
class Format:
    kind: str  # for messages
    version_name: str  # the attribute that holds the version
    version: int
    groups: tuple[str, ...]
    per_row: tuple[str, ...] = ()  # the datasets that grow with the rows


@dataclass(frozen=True)
class Stored:
    """Groups are dictionaries. Any checksums have been compared."""

    attributes: dict[str, Any]  # the file's, and as "dataset.name" those of the datasets per row
    contents: dict[str, Any]
    shapes: dict[str, tuple[int, ...]]  # of the datasets per row, even if those were not read


def read_stored(source: Source, form: Format, with_rows: bool = True) -> Stored:
    """Call it within `refusing_damage`."""
    unread = () if with_rows else form.per_row
    names = [name for name in (*form.groups, *form.per_row) if name not in unread]
    if isinstance(source, Path) and source.exists() and not source.is_file():
        raise InputError("it is a folder, a pipe or a device, not a file")
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as stream:
        if not is_sealed(stream, with_rows):
            _try_elsewhere(source, names, form.per_row)
        stored = _read(stream, names, form.per_row)
    if (found := stored.attributes[form.version_name]) > form.version:
        raise InputError(
            f"it has format version {found}, and this release reads up to "
            f"{form.version}; upgrade ecsago-islands"
        )
    check_values(stored.attributes, stored.contents, unread)
    return stored


@contextmanager
def refusing_damage(action: str, form: Format) -> Iterator[None]:
    """Turn whatever reading and decoding a damaged file raises into one line."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot {action}: {error}") from None
    except Exception as error:
        reason = f"it is not a whole {form.kind} ({_described(error)})"
        if isinstance(error, OSError) and error.filename:
            reason = error.strerror or reason
        raise InputError(f"cannot {action}: {reason}") from None


def _described(error: Exception) -> str:
    lacking = isinstance(error, KeyError) and " " not in str(error)
    return " ".join(f"{'it lacks ' * lacking}{error}".split())[:200] or type(error).__name__


def _read(
    stream: IO[bytes],
    names: Sequence[str],
    per_row: Sequence[str],
    allow: Callable[[float], object] = lambda seconds: None,
) -> Stored:
    """`allow` hears how much longer than usual each dataset may take."""
    size = stream.seek(0, os.SEEK_END)

    def read(node: h5py.HLObject) -> Any:
        if isinstance(node, h5py.Group):
            return {name: read(node[name]) for name in node}
        if node.nbytes > max(ANY_EXPANSION_BYTES, MOST_EXPANSION * size):
            raise ValueError(f"{node.name} declares shape {node.shape}")
        text = h5py.check_string_dtype(node.dtype)
        allow((node.size or 0) * (TEXT_SECONDS if text else NUMBER_SECONDS))
        return (node.asstr() if text else node)[()]

    with h5py.File(stream, "r") as file:
        present, attributes = set(file), dict(file.attrs)
        contents = {name: read(file[name]) for name in names if name in present}
        for name in contents.keys() & per_row:
            attributes |= {f"{name}.{key}": value for key, value in file[name].attrs.items()}
        return Stored(attributes, contents, {n: file[n].shape for n in per_row if n in present})


def _try_elsewhere(source: Source, names: Sequence[str], per_row: Sequence[str]) -> None:
    path = str(source) if isinstance(source, Path) else None
    task = json.dumps([path, names, per_row, TRIAL_SECONDS])
    search = os.pathsep.join(map(str, sys.path))
    trial = subprocess.run(
        [sys.executable, "-P", "-m", __name__, task],
        input=b"" if isinstance(source, Path) else source,
        capture_output=True,
        env=os.environ | {"PYTHONPATH": search, "OPENBLAS_NUM_THREADS": "1"},
    )
    if trial.returncode == REFUSED:
        raise ValueError(trial.stdout.decode(errors="replace"))
    if trial.returncode == -signal.SIGPROF:
        raise ValueError("HDF5 never finishes reading it")
    if -trial.returncode in CRASHES:
        raise ValueError("HDF5 crashes on it")


def _trial(path: str | None, names: Sequence[str], per_row: Sequence[str], seconds: float) -> None:
    """The limit is on processor time, so neither a slow disk nor a busy machine reaches it."""

    def allow(more: float) -> None:
        signal.setitimer(signal.ITIMER_PROF, seconds + more)

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    with Path(path).open("rb") if path else io.BytesIO(sys.stdin.buffer.read()) as stream:
        allow(0)
        try:
            _read(stream, names, per_row, allow)
        except Exception as error:
            print(_described(error))
            sys.exit(REFUSED)


if __name__ == "__main__":
    _trial(*json.loads(sys.argv[1]))
