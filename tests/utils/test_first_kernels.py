"""Helper processes compile the very kernels that a first run goes on to need."""

import sys
from importlib import import_module

from numba.core.sigutils import normalize_signature
from support import execute

from ecsago_islands.cli import main
from ecsago_islands.utils import precompile

LAST_CALL = """
import numpy
from ecsago_islands.graph.scores import _summed_distances as kernel
kernel(numpy.zeros((2, 2)), numpy.zeros(2, numpy.int64), 1)
print(len(kernel.stats.cache_hits), len(kernel.stats.cache_misses))
"""


def test_the_built_in_sample_uses_each_listed_kernel(tmp_path):
    assert main(["-o", str(tmp_path / "out.h5"), "--seed", "0", "--backend", "cpu"]) == 0
    for module, name, signature in precompile.first_kernels("cpu"):
        kernel = getattr(import_module(module), name)
        assert normalize_signature(signature)[0] in kernel.signatures, name


def test_a_call_finds_what_a_helper_compiled(tmp_path):
    names = [name for _, name, _ in precompile.first_kernels("cpu")][::-1]
    share = names.index("_summed_distances"), len(names)
    env = {"NUMBA_CACHE_DIR": str(tmp_path)}
    execute([sys.executable, "-m", precompile.__name__, "cpu", *share], tmp_path, env=env)
    assert execute([sys.executable, "-c", LAST_CALL], tmp_path, env=env).stdout.split() == [
        "1",
        "0",
    ]
