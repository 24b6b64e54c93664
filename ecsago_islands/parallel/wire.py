"""Arrays, plain values and the package's own records as messages. Nothing is pickled."""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy import ndarray

LARGE_BYTES = 1 << 18  # for a larger array, a message of its own costs less than a copy
_LENGTH = 8  # bytes that hold the description's length
_OURS = "\0"  # the key under which an array or a record is described
_PACKAGE = __name__.partition(".")[0]


def encode(value: Any) -> list[ndarray]:
    """A JSON description with the small arrays' bytes, and then each large array as it is.

    Tuples come back as lists.
    """
    small, large = [], []

    def describe(item: Any) -> Any:
        if isinstance(item, ndarray):
            if item.nbytes > LARGE_BYTES:
                large.append(item)
                return {_OURS: None}
            small.append(item.ravel().view(np.uint8))
            return {_OURS: {"dtype": item.dtype.str, "shape": item.shape}}
        if type(item).__name__ == "csr_array":
            return {_OURS: {"sparse": (item.data, item.indices, item.indptr), "shape": item.shape}}
        if is_dataclass(item):
            record = type(item).__module__, type(item).__name__
            return {_OURS: {"record": record, "fields": _fields(item)}}
        return item.item()

    text = json.dumps(value, default=describe).encode()
    head = np.frombuffer(len(text).to_bytes(_LENGTH, "little") + text, np.uint8)
    return [np.concatenate([head, *small]), *large]


def decode(receive: Callable[[], ndarray]) -> Any:
    """`receive` gives the next of the messages that `encode` made."""
    message = receive()
    place = _LENGTH + int.from_bytes(message[:_LENGTH].tobytes(), "little")

    def build(item: dict[str, Any]) -> Any:
        nonlocal place
        if _OURS not in item:
            return item
        if not (item := item[_OURS]):
            return receive()
        if "sparse" in item:
            from scipy.sparse import csr_array  # slow to import, and most commands send none

            return csr_array(tuple(item["sparse"]), tuple(item["shape"]))
        if "record" in item:
            return _record(*item["record"])(*item["fields"])
        array = np.frombuffer(message, item["dtype"], math.prod(item["shape"]), place)
        place += array.nbytes
        return array.reshape(item["shape"]).copy()

    return json.loads(message[_LENGTH:place].tobytes(), object_hook=build)


def size(value: Any) -> int:
    """How many numbers the arrays in `value` hold."""
    if isinstance(value, ndarray):
        return value.size
    items = _fields(value) if is_dataclass(value) else value
    return sum(map(size, items)) if isinstance(items, list | tuple) else 0


def _fields(record: Any) -> list[Any]:
    return [getattr(record, field.name) for field in fields(record)]


def _record(module: str, name: str) -> Any:
    """Only this package's dataclasses are built, so a message cannot name anything else to run."""
    kind = getattr(sys.modules.get(module), name, None)
    if not (is_dataclass(kind) and kind.__module__.startswith(f"{_PACKAGE}.")):
        raise TypeError(f"{module}.{name} is not a record of {_PACKAGE}")
    return kind
