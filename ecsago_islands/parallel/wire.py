"""Arrays, plain values and the package's own records as bytes. Nothing is pickled."""

import json
import math
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from ..backends.passes import BallSums, Contacts, Mixture, MixtureSums, Moments, Projections
from ..mixture.model import Labelling, Model
from ..search.population import Population
from ..search.state import Search

_KINDS = (BallSums, Contacts, Mixture, MixtureSums, Moments, Projections)
_RECORDS = {kind.__name__: kind for kind in (*_KINDS, Labelling, Model, Population, Search)}
_LENGTH = 8  # bytes that hold the description's length


def encode(value: Any) -> ndarray:
    """A JSON description, and then the arrays' bytes. Tuples come back as lists."""
    arrays = []

    def describe(item: Any) -> Any:
        if isinstance(item, ndarray):
            arrays.append(item.ravel().view(np.uint8))
            return {"dtype": item.dtype.str, "shape": item.shape}
        if is_dataclass(item):
            return {"record": type(item).__name__, "fields": list(vars(item).values())}
        return item.item()

    text = json.dumps(value, default=describe).encode()
    head = np.frombuffer(len(text).to_bytes(_LENGTH, "little") + text, np.uint8)
    return np.concatenate([head, *arrays])


def decode(message: ndarray) -> Any:
    place = _LENGTH + int.from_bytes(message[:_LENGTH].tobytes(), "little")

    def build(item: dict[str, Any]) -> Any:
        nonlocal place
        if "record" in item:
            return _RECORDS[item["record"]](*item["fields"])
        array = np.frombuffer(message, item["dtype"], math.prod(item["shape"]), place)
        place += array.nbytes
        return array.reshape(item["shape"]).copy()

    return json.loads(message[_LENGTH:place].tobytes(), object_hook=build)
