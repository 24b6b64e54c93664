"""Numbers as they were read."""

from dataclasses import dataclass

from numpy import ndarray

from ..errors import InputError

MOST_COLUMNS = 1 << 20


@dataclass(frozen=True)
class Table:
    values: ndarray  # (rows, columns) of any real type and order; it may be mapped from a file
    source: str
    names: tuple[str, ...] = ()  # of the columns, where the input has any

    def __post_init__(self) -> None:
        shape, dtype = self.values.shape, self.values.dtype
        if dtype.kind not in "biuf":
            raise InputError(f"{self.source} holds values of type {dtype}, not real numbers")
        if len(shape) != 2:
            raise InputError(f"{self.source} has shape {shape}, not rows by columns")
        if 0 in shape:
            raise InputError(f"{self.source} is empty: its shape is {shape}")
        if shape[1] > MOST_COLUMNS:
            raise InputError(
                f"{self.source} has {shape[1]:,} columns; at most {MOST_COLUMNS:,} fit"
            )
