"""Recognises a column of vectors in a form that no reader takes: text, bytes, or nested values.

Left out like any other text, such a column would leave a token count or a year to be clustered.
"""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np

JUDGED_CELLS, JUDGED_ITEMS, JUDGED_CHARACTERS = 20, 64, 1 << 16
FEW_NUMBERS = 4  # so many may be a date, a box or a place, unless they are a list of fractions
PHONE_NUMBER = 7  # groups of digits, at most
WRAPPING_WORDS = 6  # as in array([...], dtype=float32)
LONGEST_HASH, SHORTEST_PACKED = 64, 16  # bytes
ANY_LENGTH = -1  # of a sparse vector, or of one that a delimiter has cut

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBERS = re.compile(rf"(?<![\w./+-]){_NUMBER}(?![\w./+-])")
_UNCLOSED = re.compile(rf"\s*[\[{{]+\s*{_NUMBER}\s*")
_SPARSE = re.compile(
    r"""\s*(\w*\(\d+, ?[\[{].*[\]}]\)|\{?(["']?\w+["']?: ?-?\d*\.\d[\de-]*(, ?| |\}|$)){3,})"""
)
_REMEDIES = {
    str: "as text. Save them as lists in Parquet, as after df[column].map(json.loads)",
    bytes: "as bytes. Save them as lists, as numpy.frombuffer gives them with their type",
    object: "that are sparse, nested or of an unknown kind. Save each as one plain list of numbers",
}


def unread_form(cells: Iterable[Any]) -> str:
    """How most of a column's first cells hold vectors, and the remedy. Empty if they do not."""
    judged = list(islice((c for c in cells if not _is_blank(c)), JUDGED_CELLS))
    lengths = Counter(map(_length, judged))
    if not any(length and 2 * count > len(judged) for length, count in lengths.items()):
        return ""
    return next(text for kind, text in _REMEDIES.items() if isinstance(judged[0], kind))


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str | bytes | list) and not cell)


def _length(cell: Any) -> int:
    """Of the vector in a cell, or 0 if there is none."""
    if isinstance(cell, str):
        return _text_length(cell[:JUDGED_CHARACTERS])
    if isinstance(cell, bytes):
        if cell.isascii():
            return _text_length(cell[:JUDGED_CHARACTERS].decode())
        return len(cell) * (len(cell) > LONGEST_HASH or _are_floats(cell))
    if isinstance(cell, Mapping):
        items = list(islice(cell.values(), JUDGED_ITEMS))
        numbered = len(items) > 1 and all(isinstance(key, Integral) for key in cell)
        return ANY_LENGTH if numbered else _items_length(items, listed=False)
    if isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim):
        return _items_length(list(cell[:JUDGED_ITEMS]), listed=True)
    return ANY_LENGTH * (bool(getattr(cell, "shape", ())) or hasattr(cell, "toArray"))


def _items_length(items: Sequence[Any], listed: bool) -> int:
    numbers = [_number(item) for item in items]
    if None not in numbers:
        fractions = listed and len(items) > 1 and any(isinstance(n, float) for n in numbers)
        return len(items) * (fractions or len(items) > FEW_NUMBERS)
    if all(isinstance(i, tuple) and len(i) == 2 and isinstance(i[1], float) for i in items):
        return ANY_LENGTH  # a map from keys to weights
    if not listed and any(isinstance(item, list | np.ndarray) for item in items):
        inner = (_length(item) for item in items if isinstance(item, list | np.ndarray))
        weights = (_number(i[0]) for i in items if isinstance(i, list | np.ndarray) and len(i))
        return ANY_LENGTH * (any(inner) or any(isinstance(w, float) for w in weights))
    return next(filter(None, (_length(i) for i in items if not isinstance(i, str | bytes))), 0)


def _number(item: Any) -> int | float | None:
    if isinstance(item, str) and re.fullmatch(_NUMBER, item):
        return 0 if item.lstrip("+-").isdecimal() else float(item)
    if isinstance(item, Real) and not isinstance(item, bool):
        return int(item) if isinstance(item, Integral) else float(item)
    return None


def _text_length(text: str) -> int:
    if _UNCLOSED.fullmatch(text) or _SPARSE.match(text):
        return ANY_LENGTH
    with suppress(ValueError):
        if _are_floats(packed := base64.b64decode(text, validate=True)):
            return len(packed)
    numbers, rest = _NUMBERS.findall(text), _NUMBERS.sub("", text)
    words = set(re.findall(r"[^\W\d]\w*", rest))
    wrapped = rest.rstrip().endswith(("]", ")", "}")) and len(words) <= WRAPPING_WORDS
    bare = re.fullmatch(r"[\s,;|]*", rest) and ("." in text or len(numbers) > PHONE_NUMBER)
    if len(numbers) > 2 * len(words) and (wrapped or bare):
        return _items_length(numbers[:JUDGED_ITEMS], listed=rest.lstrip().startswith(("[", "{")))
    return 0


def _are_floats(packed: bytes) -> bool:
    """Random bytes, as of a hash, would give huge and tiny numbers."""
    sizes = (
        n for n in (2, 4, 8) if not len(packed) % n and len(packed) >= max(SHORTEST_PACKED, 8 * n)
    )
    with np.errstate(invalid="ignore"):
        magnitudes = (np.abs(np.frombuffer(packed, f"<f{n}").astype(float)) for n in sizes)
        return any(m.max() < 100 and np.median(m) > 1e-4 for m in magnitudes)
