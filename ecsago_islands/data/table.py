"""Numbers as they were read."""

from dataclasses import dataclass

from ..errors import InputError
from .stored import StoredRows, Values, stretch

MOST_COLUMNS = 1 << 20


@dataclass(frozen=True)
class Table:
    values: Values  # (rows, columns) of any real type and order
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

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def stored(self) -> bool:
        """Whether the values are still in their file."""
        return isinstance(self.values, StoredRows)

    def share(self, rank: int, ranks: int) -> tuple[int, Values]:
        """The first row of a rank's stretch, and its values."""
        start, stop = (len(self.values) * end // ranks for end in (rank, rank + 1))
        return start, stretch(self.values, start, stop)
