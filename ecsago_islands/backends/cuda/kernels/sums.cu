// Float64 sums in an order that is fixed by the data's shape.

constexpr int WIDTH = COLUMNS + 2;

// Adds each row to its owner's weighted sums of x, 1 and d2. Slab s is rows s, s + slabs, ...
// A thread owns one column of one slab of partial (slabs, n_centers, WIDTH). Nobody else touches
// those addresses, so the atomics land in program order; they only spare the wait for a load.
extern "C" __global__ void add_moments(const float* __restrict__ rows, index_t n_rows,
                                       const int* __restrict__ owner,
                                       const float* __restrict__ weight,
                                       const float* __restrict__ distance2, int n_centers,
                                       index_t slabs, double* __restrict__ partial) {
  const index_t slab = thread_index() / WIDTH, column = thread_index() % WIDTH;
  if (slab >= slabs) return;
  double* mine = partial + slab * n_centers * WIDTH + column;
#pragma unroll 4
  for (index_t row = slab; row < n_rows; row += slabs) {
    const double value = column < COLUMNS    ? rows[row * COLUMNS + column]
                         : column == COLUMNS ? 1.0f
                                             : distance2[row];
    atomicAdd(mine + (index_t)owner[row] * WIDTH, value * weight[row]);
  }
}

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
