"""How a pass's results add up when the rows are held in parts: in blocks, on ranks, or both."""

from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from functools import reduce, wraps
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np
from numpy import ndarray

Method = TypeVar("Method", bound=Callable[..., Any])

# Runs the named pass with the given arguments on each part, and yields the results in order.
EachPart = Callable[..., Iterable[Any]]

COMBINED_BY: dict[str, Callable[[Iterable[Any]], Any]] = {}  # by the name of the pass


class PassSet:
    """Declares passes with `combined_by`. A backend overrides each with its own kernel. Rows that
    are held in parts only say how to reach those, and get every pass from its declaration.
    """

    _parts: EachPart | None = None

    def __init__(self, parts: EachPart) -> None:
        self._parts = parts

    def each_part(self, name: str, *arguments: Any) -> Iterable[Any]:
        if self._parts:
            return self._parts(name, *arguments)
        if hasattr(kernel := getattr(self, name), "__wrapped__"):
            raise NotImplementedError(f"{type(self).__name__} does not implement the pass {name}")
        return [kernel(*arguments)]


def combined_by(combine: Callable[[Iterable[Any]], Any]) -> Callable[[Method], Method]:
    """Declare a pass. `combine` makes the result for all rows from those for their parts."""

    def declare(method: Method) -> Method:
        COMBINED_BY[method.__name__] = combine

        @wraps(method)
        def over_parts(self: PassSet, *arguments: Any) -> Any:
            return combine(self.each_part(method.__name__, *arguments))

        return cast(Method, over_parts)

    return declare


def adding(parts: Iterable[Any]) -> Any:
    """For sums. A record adds field by field, unless it defines `+` itself."""
    return reduce(_add, parts)


def concatenating(parts: Iterable[tuple[ndarray, ...]]) -> tuple[ndarray, ...]:
    """For some arrays that each have an entry per row."""
    arrays = zip(*parts, strict=True)
    return tuple(np.concatenate(pieces) if pieces[1:] else pieces[0] for pieces in arrays)


def keeping_as(kind: type[PassSet]) -> Callable[[Iterable[PassSet]], PassSet]:
    """For a result that stays on each part's device, where the passes of `kind` run on it."""

    def combine(parts: Iterable[PassSet]) -> PassSet:
        kept = list(parts)
        return kind(lambda *call: chain.from_iterable(part.each_part(*call) for part in kept))

    return combine


def _add(a: Any, b: Any) -> Any:
    if is_dataclass(a) and not hasattr(a, "__add__"):
        fields = map(_add, vars(a).values(), vars(b).values())
        return cast(Any, type(a))(*fields)
    return a + b
