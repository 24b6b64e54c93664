// Float64 sums in an order that is fixed by the data's shape.

// total[j] = the sum over slabs of partial[slab][j]. A block of 32 warps owns 32 values of j;
// each warp adds every 32nd slab, and the first warp adds those in order.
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
