"""Rank 0 runs a stage's code, and asks the other ranks for their part of each pass."""

import itertools
import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ..backends.combining import COMBINED_BY, PassSet, adding
from ..backends.device import Backend
from .communicator import Communicator

T = TypeVar("T")


@dataclass(frozen=True)
class _Request:
    """Every rank is to call a method of its part of some rows."""

    target: int  # that part's key
    name: str
    arguments: tuple[Any, ...] | None  # None if each rank will be sent its own
    key: int  # for an answer that stays on the rank's device
    released: list[int]  # the keys of such answers that rank 0 has dropped


@dataclass(frozen=True)
class _Done:
    result: Any
    released: list[int]


@dataclass(frozen=True)
class _Kept:
    """Stands for an answer that stays on the rank's device."""


class Leader:
    def __init__(self, comm: Communicator) -> None:
        self.leading = False  # whether other ranks await this one's requests
        self._comm, self._lock = comm, threading.Lock()
        self._parts: dict[int, PassSet] = {}
        self._released: list[int] = []
        # All ranks count the registered parts. Only rank 0 counts the kept answers.
        self._registered, self._kept = itertools.count(), itertools.count(-1, -1)

    def register(self, part: PassSet, owner: object) -> int:
        """A key for this rank's part of some rows, while `owner` lives. Every rank calls this."""
        assert not self.leading
        self._parts[key := next(self._registered)] = part
        weakref.finalize(owner, self._parts.pop, key)
        return key

    def lead(self, work: Callable[[], T]) -> T:
        comm = self._comm
        if comm.rank == 0:
            self.leading = comm.size > 1
            result = work()
            self.leading = False
            comm.broadcast_value(_Done(result, self._take_released()))
            return result
        while True:
            message = comm.broadcast_value(None)
            for key in message.released:
                self._parts.pop(key, None)
            if isinstance(message, _Done):
                return message.result
            own = message.arguments is None
            self._answer(message, comm.receive_value(0) if own else message.arguments)

    def ask(self, target: int, name: str, *arguments: Any) -> list[Any]:
        """The ranks' answers in order, as `PassSet.each_part` gives them."""
        with self._lock:
            return self._answer(self._request(target, name, arguments), arguments)

    def ask_each(self, target: int, name: str, arguments: Iterable[Any], *more: Any) -> list[Any]:
        """As `ask`, with a first argument for each rank."""
        with self._lock:
            request, each = self._request(target, name, None), iter(arguments)
            mine = next(each)
            for rank, argument in enumerate(each, 1):
                self._comm.send_value([argument, *more], rank)
            return self._answer(request, [mine, *more])

    def _request(self, target: int, name: str, arguments: tuple[Any, ...] | None) -> _Request:
        assert self.leading, "a pass over divided rows must run inside `lead`"
        request = _Request(target, name, arguments, next(self._kept), self._take_released())
        return self._comm.broadcast_value(request)

    def _take_released(self) -> list[int]:
        return [self._released.pop() for _ in range(len(self._released))]

    def _answer(self, request: _Request, arguments: Iterable[Any]) -> list[Any]:
        part, combine = self._parts.get(request.target), COMBINED_BY.get(request.name)
        idle = part is None or (combine and isinstance(part, Backend) and not part.shape[0])
        answer = None if idle else getattr(part, request.name)(*arguments)
        if isinstance(answer, PassSet):
            self._parts[request.key], answer = answer, _Kept()
        if combine is adding:
            return [self._comm.reduce_values(answer, _sum)]
        answers = [one for one in self._comm.collect_values(answer) if one is not None]
        if answers and isinstance(answers[0], _Kept):
            weakref.finalize(
                kept := PassSet(partial(self.ask, request.key)), self._drop, request.key
            )
            return [kept]
        return answers

    def _drop(self, key: int) -> None:
        self._parts.pop(key, None)
        self._released.append(key)


def _sum(a: Any, b: Any) -> Any:
    """A rank with no rows answers None."""
    return b if a is None else a if b is None else adding([a, b])
