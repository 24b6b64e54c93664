"""Notes the signals that ask a job to stop at a checkpoint."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def noted_signals(wanted: bool) -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether SIGUSR1 or SIGTERM has come."""
    received: list[int] = []
    numbers = (signal.SIGUSR1, signal.SIGTERM) if wanted else ()
    earlier = [signal.signal(number, lambda n, _: received.append(n)) for number in numbers]
    try:
        yield lambda: bool(received)
    finally:
        # A launcher may repeat its signal while the ranks exit, and that must not kill them.
        if not received:
            for number, handler in zip(numbers, earlier, strict=True):
                signal.signal(number, handler)
