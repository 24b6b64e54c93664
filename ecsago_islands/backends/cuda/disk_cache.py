"""Imports CuPy so that it goes on without its kernel cache where that is full or unwritable.

CuPy names and checks the files itself, by source, GPU type and compiler, so sharing them is safe.
"""

import os
import sys
from functools import cache, wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any


@cache
def import_cupy() -> Any:
    if "cupy" not in sys.modules and find_spec("cupy"):
        default = os.path.expanduser("~/.cupy/kernel_cache")  # noqa: PTH111
        try:
            os.makedirs(os.environ.get("CUPY_CACHE_DIR", default), exist_ok=True)  # noqa: PTH103
        except OSError:  # CuPy does the same as it is imported, so name a folder that exists
            os.environ.update(CUPY_CACHE_DIR=str(Path(__file__).parent), CUPY_CACHE_IN_MEMORY="1")
    import cupy

    # Private, but the one way that CuPy's own kernels, such as those of `zeros`, are compiled too.
    try:
        compile_module = cupy.cuda.compiler._compile_module_with_cache
    except AttributeError:  # this CuPy has moved it. All works, except on a full disk
        return cupy

    @wraps(compile_module)
    def compile_anyway(*arguments: Any, **options: Any) -> Any:
        try:
            return compile_module(*arguments, **options)
        except OSError:
            os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
            return compile_module(*arguments, **options)

    cupy.cuda.compiler._compile_module_with_cache = compile_anyway
    return cupy


def on_disk() -> bool:
    return os.environ.get("CUPY_CACHE_IN_MEMORY") != "1"
