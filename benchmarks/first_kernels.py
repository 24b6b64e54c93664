"""Prints ecsago_islands/utils/first_kernels.txt, from a first run of the built-in sample.

Run it where there is a GPU, or else every kernel outside backends/cpu is taken to serve CUDA too.
"""

import json
import os
import re
import tempfile

from ecsago_islands.parallel.devices import find_gpu

from .speed.timing import run_python

WATCHED = """
import json, sys
from numba.core import event
from ecsago_islands.cli import main
from ecsago_islands.utils import precompile

precompile.MOST_HELPERS = 0
with event.install_recorder("numba:compile") as recorder:
    main(["-o", sys.argv[1], "--seed", "0", "--backend", sys.argv[2]])
depth, found = 0, []
for _, one in recorder.buffer:
    depth += 1 if one.is_start else -1
    if one.is_start and depth == 1:
        function = one.data["dispatcher"].py_func
        module = function.__module__.partition(".")[2]
        found.append([module, function.__name__, repr(one.data["args"])])
print(json.dumps(found))
"""


def compiled(backend):
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"NUMBA_CACHE_DIR": folder}
        printed = run_python("-c", WATCHED, f"{folder}/result.h5", backend, env=env).stdout
    return json.loads(printed.splitlines()[-1])


def brief(signature):
    def array(found):
        return f"{found[1]}[{':, ' * (int(found[2]) - 1)}::1]"

    signature = re.sub(r"\bbool\b", "boolean", signature)
    return re.sub(r"Array\((\w+), (\d), 'C', False, aligned=True\)", array, signature)


if __name__ == "__main__":
    on_cpu = compiled("cpu")
    on_cuda = [k for k in on_cpu if "cpu" not in k[0]] if find_gpu(0)[2] else compiled("cuda")
    print("# Made by benchmarks/first_kernels.py: backends, module, kernel and signature.")
    for kernel in on_cpu + [k for k in on_cuda if k not in on_cpu]:
        users = ",".join(n for n, used in (("cpu", on_cpu), ("cuda", on_cuda)) if kernel in used)
        print(users, *kernel[:2], brief(kernel[2]))
