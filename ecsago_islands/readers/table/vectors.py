"""A column of vectors is read as its elements, which are called name[0], name[1]..."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np
from numpy import ndarray

from ...utils.errors import InputError

SPARK_FIELDS, SPARK_DENSE = {"type", "size", "indices", "values"}, 1  # as Spark stores a vector
_ELEMENT = re.compile(r"(.*)\[\d+\]", re.DOTALL)


def columns_of(names: Iterable[str], plain: Container[str]) -> dict[str, int]:
    """The columns that the names come from, each with how many elements it gives, or 0."""
    found: dict[str, int] = {}
    for name in names:
        if name not in plain and (match := _ELEMENT.fullmatch(name)):
            found[match[1]] = found.get(match[1], 0) + 1
        else:
            found[name] = 0
    return found


def elements(
    labels: Sequence[str], features: Iterable[int], lengths: Mapping[int, int]
) -> tuple[tuple[str, ...], tuple[int, ...], int]:
    """The features' names and positions, and the width, with the vectors of `lengths` spread."""
    starts = np.cumsum([0, *(lengths.get(i, 1) for i in range(len(labels)))]).tolist()
    names: list[str] = []
    positions: list[int] = []
    for i in features:
        names += [f"{labels[i]}[{k}]" for k in range(lengths[i])] if i in lengths else [labels[i]]
        positions += range(starts[i], starts[i + 1])
    return tuple(names), tuple(positions), starts[-1]


def check_lengths(found: ndarray, length: int, first: int, name: str, source: object) -> None:
    """`found` has the length of each row's vector from row `first` on, and `length` for a null."""
    if len(odd := np.flatnonzero(found != length)):
        raise InputError(
            f"the vectors in column {name!r} differ in length: row {first + odd[0] + 1:,} of "
            f"{source} has {found[odd[0]]:,} elements, not {length:,}. "
            "Mend that, or leave the column out"
        )
