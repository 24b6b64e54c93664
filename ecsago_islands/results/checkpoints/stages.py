"""The results of the stages after the search, as a checkpoint holds them.

They are the messages that the ranks got, so only the code that made them can use them. Any other
works them out again from the search's state.
"""

import hashlib
import logging
from collections.abc import Callable
from importlib.resources import files
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, TypeVar

from numpy import ndarray

from ...parallel import wire

log = logging.getLogger(__name__)

T = TypeVar("T")
Stages = dict[str, list[ndarray]]  # by name

MOST_WARNINGS = 1 << 20


def code_digest() -> str:
    sources = sorted(Path(str(files(__name__.partition(".")[0]))).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def recorded(work: Callable[[], T]) -> tuple[T, list[ndarray]]:
    """Its result, and the messages from which `replayed` gives that and its warnings again."""
    package, heard = logging.getLogger(__name__.partition(".")[0]), BufferingHandler(MOST_WARNINGS)
    heard.setLevel(logging.WARNING)
    package.addHandler(heard)
    try:
        result = work()
    finally:
        package.removeHandler(heard)
    return result, wire.encode([result, [record.getMessage() for record in heard.buffer]])


def replayed(messages: list[ndarray], warn: bool) -> Any:
    result, warnings = wire.decode(iter(messages).__next__)
    for text in warnings if warn else ():
        log.warning(text)
    return result
