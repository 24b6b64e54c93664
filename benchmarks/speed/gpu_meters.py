"""Measures the GPU: its time, its memory, and what it can do at best."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np

CHAINS, TURNS, THREADS = 16, 4096, 1 << 21
_FMA = f"""
extern "C" __global__ void fma_chains(float* out, float a) {{
  float x[{CHAINS}], total = 0;
  for (int i = 0; i < {CHAINS}; ++i) x[i] = threadIdx.x + i;
#pragma unroll 32
  for (int turn = 0; turn < {TURNS}; ++turn)
    for (int i = 0; i < {CHAINS}; ++i) x[i] = fmaf(x[i], a, 1);
  for (int i = 0; i < {CHAINS}; ++i) total += x[i];
  out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}}"""


def device_ms(work, repeats=25):
    """Median milliseconds between device events, after a warm-up."""
    work()
    times = []
    for _ in range(repeats):
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        work()
        stop.record()
        stop.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, stop))
    return statistics.median(times)


def watched(work):
    """The result of `work`, and the most device memory that other processes took meanwhile."""
    free = least = cupy.cuda.Device().mem_info[0]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            least = min(least, cupy.cuda.Device().mem_info[0])
            time.sleep(0.01)
    return running.result(), free - least


def ceilings():
    """Per millisecond: float32 operations, float16 multiply-adds, and bytes read or written."""
    kernel, out = cupy.RawKernel(_FMA, "fma_chains"), cupy.empty(THREADS, np.float32)
    chains = device_ms(lambda: kernel((THREADS // 256,), (256,), (out, np.float32(0.5))))
    square = cupy.asarray(np.random.default_rng(0).random((8192, 8192), np.float32).astype("f2"))
    product = device_ms(lambda: square @ square)
    source, target = cupy.zeros((2, 1 << 31), np.uint8)
    copy = device_ms(lambda: target.data.copy_from_device_async(source.data, source.nbytes))
    return {
        "float32": CHAINS * TURNS * THREADS / chains,
        "float16": len(square) ** 3 / product,
        "memory": 2 * source.nbytes / copy,
    }
