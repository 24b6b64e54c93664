"""Work that stays on a rank between requests, with rows of its own on that rank's device."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .combining import PassSet
from .passes import Spread


class Guest(Protocol):
    """A record, so that it can be sent to a rank."""

    def start(self, spread: Spread) -> Callable[..., Any]:
        """The function that answers each request."""


class Hosted(PassSet):
    def __init__(self, guests: Sequence[Guest], spread: Spread) -> None:
        self._steps = [guest.start(spread) for guest in guests]

    def step(self, *arguments: Any) -> list[Any]:
        return [step(*arguments) for step in self._steps]
