"""Compiles the kernels. Of a node's processes, one does so and the others load CuPy's cache."""

import os
from contextlib import nullcontext
from functools import cache
from typing import Any

import cupy

from ...utils.node_lock import node_lock
from .source import OPTIONS, kernel_source


@cache
def compiled(file: str, name: str, columns: int) -> Any:
    return module(kernel_source(file, columns)).get_function(name)


@cache
def module(source: str) -> Any:
    """Its kernels run on any GPU: CuPy loads them again on each."""
    built = cupy.RawModule(code=source, options=OPTIONS)
    shared = os.environ.get("CUPY_CACHE_IN_MEMORY") != "1"
    with node_lock(os.environ.get("CUPY_CACHE_DIR", "") + source) if shared else nullcontext():
        built.compile()
    return built
