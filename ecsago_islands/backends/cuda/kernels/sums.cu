// The last step of sums that were made in parts.

// total[j] = the sum over slabs of partial[slab][j]. A block of 32 warps owns 32 values of j;
// each warp adds every 32nd slab, and the first warp adds those, so the data's shape fixes the order.
extern "C" __global__ void __launch_bounds__(WARP * WARP)
    add_slabs(const double* __restrict__ partial, index_t slabs, index_t length,
              double* __restrict__ total) {
  __shared__ double part[WARP][WARP];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const index_t j = (index_t)blockIdx.x * WARP + lane;
  double sum = 0;
  if (j < length) {
#pragma unroll 8
    for (index_t slab = warp; slab < slabs; slab += WARP) sum += partial[slab * length + j];
  }
  part[warp][lane] = sum;
  __syncthreads();
  if (warp == 0 && j < length) {
    for (int other = 1; other < WARP; ++other) sum += part[other][lane];
    total[j] = sum;
  }
}

// A thread per value adds up the copies of an exact sum, and leaves its steps behind:
// total[k][j] = the sum of steps[copy][k][j], times the unit of item k that column j has.
// units is (items, kinds): the last columns have one each, and all others share the first.
extern "C" __global__ void add_copies(const index_t* __restrict__ steps, index_t copies,
                                      index_t length, index_t width, const double* __restrict__ units,
                                      index_t kinds, double* __restrict__ total) {
  const index_t i = thread_index();
  if (i >= length) return;
  index_t sum = 0;
#pragma unroll 8
  for (index_t copy = 0; copy < copies; ++copy) sum += steps[copy * length + i];
  total[i] = units ? sum * units[i / width * kinds + max(i % width - (width - kinds), 0ll)] : sum;
}
