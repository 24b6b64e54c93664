"""Holds back the package's notices, for work whose notices are shown later or by another rank."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

Notice = tuple[int, str]  # its level and its text


@contextmanager
def held_notices() -> Iterator[list[Notice]]:
    notices: list[Notice] = []

    class Holder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            notices.append((record.levelno, record.getMessage()))

    log = logging.getLogger(__name__.partition(".")[0])
    earlier = log.handlers, log.propagate
    log.handlers, log.propagate = [Holder()], False
    try:
        yield notices
    finally:
        log.handlers, log.propagate = earlier
