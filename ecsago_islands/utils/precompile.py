"""Shortens a first run: spare cores compile the kernels that it will need later.

first_kernels.txt lists those in the order of their use, and helper processes start from its end.
They only fill the cache, so the run is right whatever becomes of them.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from numba.core import event, sigutils

MOST_HELPERS = 5  # each takes 200 MB, and a second to start
PACKAGE = Path(__file__).parents[1]


def first_kernels(backend: str) -> list[tuple[str, str, str]]:
    """Each one's module, name and signature."""
    lines = Path(__file__).with_name("first_kernels.txt").read_text().splitlines()
    entries = (line.split(" ", 3) for line in lines if not line.startswith("#"))
    return [(f"{PACKAGE.name}.{m}", n, s) for users, m, n, s in entries if backend in users]


@contextmanager
def compiling_ahead(backend: str, spare_cores: int) -> Iterator[None]:
    """Starts the helpers if a listed kernel has to be compiled, and ends them with the block."""
    listener = _FirstCompile(backend, min(spare_cores, MOST_HELPERS))
    try:
        with event.install_listener("numba:compile", listener):
            yield
    finally:
        for helper in listener.helpers:
            helper.kill()
            helper.wait()


class _FirstCompile(event.Listener):
    def __init__(self, backend: str, count: int) -> None:
        self.backend, self.count = backend, count
        self.helpers: list[subprocess.Popen[bytes]] = []

    def on_start(self, started: Any) -> None:
        if not self.count:
            return
        function = started.data["dispatcher"].py_func
        if (function.__module__, function.__name__) != first_kernels(self.backend)[0][:2]:
            return
        count, self.count = self.count, 0
        search = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        for index in range(count):
            command = [sys.executable, "-m", __name__, self.backend, str(index), str(count)]
            with suppress(OSError):
                self.helpers += [
                    subprocess.Popen(command, env=os.environ | {"PYTHONPATH": search}, **quiet)
                ]

    def on_end(self, ended: Any) -> None:
        pass


if __name__ == "__main__":
    backend, index, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    for module, name, signature in first_kernels(backend)[::-1][index::count]:
        getattr(import_module(module), name).compile(sigutils.normalize_signature(signature)[0])
