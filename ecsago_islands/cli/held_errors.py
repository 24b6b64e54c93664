"""Lets a rank that cannot write keep up with the others, so that all stop with one message."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from ..parallel.communicator import Communicator, SharedInputError
from ..utils.errors import InputError, SharedWriteError, WriteError

T = TypeVar("T")


class HeldErrors:
    def __init__(self, comm: Communicator) -> None:
        self._comm = comm
        self._held: tuple[bool, str] | None = None  # whether it is bad input, and its message
        self._urgent: Exception | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Bad input or a failed write ends the block, and is kept for `raise_on_all`."""
        try:
            yield
        except (InputError, WriteError) as error:
            if self._urgent or self._comm.size == 1:
                raise self._urgent or error from None
            self._held = self._held or (isinstance(error, InputError), str(error))

    def exempt(self, received: Iterator[T]) -> Iterator[T]:
        """An error in what other ranks take part in is never held, as they would wait for ever."""
        while True:
            try:
                yield next(received)
            except StopIteration:
                return
            except Exception as error:
                self._urgent = error
                raise

    def raise_on_all(self) -> None:
        """Every rank calls this."""
        for is_input, message in filter(None, self._comm.allgather(self._held)):
            raise (SharedInputError if is_input else SharedWriteError)(message)
