// One iteration of Lloyd's k-means, fused. A thread holds two rows in registers, and a block holds
// the centres and its own sums in shared memory. K and COLUMNS are defined in front.

constexpr int OWN = 2;

// sums: zeros of shape (K, COLUMNS + 1), the last column for the counts.
extern "C" __global__ void __launch_bounds__(256)
    lloyd(const float4* __restrict__ rows, long long n_rows, const float* __restrict__ centers,
          int* __restrict__ labels, float* __restrict__ sums) {
  __shared__ __align__(16) float center[K * COLUMNS];
  __shared__ float half_norm[K], mine[K * (COLUMNS + 1)];
  for (int i = threadIdx.x; i < K * COLUMNS; i += blockDim.x) center[i] = centers[i];
  for (int i = threadIdx.x; i < K * (COLUMNS + 1); i += blockDim.x) mine[i] = 0;
  for (int k = threadIdx.x; k < K; k += blockDim.x) {
    float norm = 0;
    for (int j = 0; j < COLUMNS; ++j) norm += centers[k * COLUMNS + j] * centers[k * COLUMNS + j];
    half_norm[k] = norm / 2;
  }
  __syncthreads();

  const long long threads = (long long)gridDim.x * blockDim.x;
  for (long long first = OWN * (blockIdx.x * blockDim.x + threadIdx.x); first < n_rows;
       first += OWN * threads) {
    __align__(16) float x[OWN][COLUMNS];
    float least[OWN];
    int best[OWN] = {};
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
      least[i] = 3e38f;
#pragma unroll
      for (int j = 0; j < COLUMNS / 4; ++j)
        ((float4*)x[i])[j] = rows[min(first + i, n_rows - 1) * (COLUMNS / 4) + j];
    }
#pragma unroll 4
    for (int k = 0; k < K; ++k)
#pragma unroll
      for (int i = 0; i < OWN; ++i) {
        float cost = half_norm[k];
#pragma unroll
        for (int j = 0; j < COLUMNS; ++j) cost -= x[i][j] * center[k * COLUMNS + j];
        if (cost < least[i]) least[i] = cost, best[i] = k;
      }
#pragma unroll
    for (int i = 0; i < OWN; ++i)
      if (first + i < n_rows) {
        labels[first + i] = best[i];
#pragma unroll
        for (int j = 0; j <= COLUMNS; ++j)
          atomicAdd(mine + best[i] * (COLUMNS + 1) + j, j < COLUMNS ? x[i][j % COLUMNS] : 1);
      }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < K * (COLUMNS + 1); i += blockDim.x) atomicAdd(sums + i, mine[i]);
}
