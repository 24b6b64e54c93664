"""Compiles the kernels."""

from functools import cache
from typing import Any

import cupy

from .source import OPTIONS, kernel_source


@cache
def compiled(file: str, name: str, columns: int) -> Any:
    return cupy.RawKernel(kernel_source(file, columns), name, options=OPTIONS)
