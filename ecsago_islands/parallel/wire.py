"""Arrays, plain values and the package's own records as bytes. Nothing is pickled."""

import json
import math
import sys
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy import ndarray

_LENGTH = 8  # bytes that hold the description's length
_PACKAGE = __name__.partition(".")[0]


def encode(value: Any) -> ndarray:
    """A JSON description, and then the arrays' bytes. Tuples come back as lists."""
    arrays = []

    def describe(item: Any) -> Any:
        if isinstance(item, ndarray):
            arrays.append(item.ravel().view(np.uint8))
            return {"dtype": item.dtype.str, "shape": item.shape}
        if is_dataclass(item):
            values = [getattr(item, field.name) for field in fields(item)]
            return {"record": [type(item).__module__, type(item).__name__], "fields": values}
        return item.item()

    text = json.dumps(value, default=describe).encode()
    head = np.frombuffer(len(text).to_bytes(_LENGTH, "little") + text, np.uint8)
    return np.concatenate([head, *arrays])


def decode(message: ndarray) -> Any:
    place = _LENGTH + int.from_bytes(message[:_LENGTH].tobytes(), "little")

    def build(item: dict[str, Any]) -> Any:
        nonlocal place
        if "record" in item:
            return _record(*item["record"])(*item["fields"])
        array = np.frombuffer(message, item["dtype"], math.prod(item["shape"]), place)
        place += array.nbytes
        return array.reshape(item["shape"]).copy()

    return json.loads(message[_LENGTH:place].tobytes(), object_hook=build)


def _record(module: str, name: str) -> Any:
    """Only this package's dataclasses are built, so a message cannot name anything else to run."""
    kind = getattr(sys.modules.get(module), name, None)
    if not (is_dataclass(kind) and kind.__module__.startswith(f"{_PACKAGE}.")):
        raise TypeError(f"{module}.{name} is not a record of {_PACKAGE}")
    return kind
