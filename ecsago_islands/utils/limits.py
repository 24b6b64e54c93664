"""Sizes far above real use. An input that claims one is refused before it costs time or memory."""

from pathlib import Path

from .errors import InputError
from .memory import free_host_bytes

MOST_COLUMNS = 100_000
MOST_VALUES = 1 << 42
MOST_LINE = 1 << 23  # characters
MOST_EXPANSION = 500  # unpacked size over packed size
ANY_EXPANSION_BYTES = 1 << 26  # up to this unpacked size, any ratio passes


def check_shape(shape: tuple[int, ...], source: object) -> None:
    rows, columns = shape
    if columns > MOST_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")
    if rows * columns > MOST_VALUES:
        raise InputError(
            f"{source} declares {rows:,} rows by {columns:,}, "
            f"and the limit is {MOST_VALUES:,} values"
        )


def check_expansion(unpacked: int, packed: int, path: Path | str) -> None:
    if unpacked > max(ANY_EXPANSION_BYTES, MOST_EXPANSION * packed):
        raise InputError(
            f"{path} unpacks {packed:,} bytes to {unpacked:,} or more, and the limit is "
            f"{MOST_EXPANSION} times the packed size. If it is sound, save it uncompressed"
        )


def check_room(size: int, path: Path) -> None:
    """Refuse to load `size` bytes at once if they exceed the free memory."""
    if size > ANY_EXPANSION_BYTES and size > (free := free_host_bytes()):
        raise InputError(
            f"reading {path} takes {size / 1e9:,.1f} GB or more, and {free / 1e9:,.1f} GB is free. "
            "Save it as .npy, HDF5 or Parquet with small row groups, which are read in parts"
        )
