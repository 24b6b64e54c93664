// Each row's nearest prototype. A thread owns two rows and walks over all prototypes, which end
// in NaN padding. The rows are padded too, so only the writes are guarded.

constexpr int OWN = 2;
constexpr int TILE = 32;

// falloff is -1 / (2 sigma2) for each prototype.
extern "C" __global__ void __launch_bounds__(128, 3)
    nearest(const Piece* __restrict__ rows, index_t n_rows, const Piece* __restrict__ centers,
            const float* __restrict__ falloff, int n_centers, int* __restrict__ owner,
            float* __restrict__ weight, float* __restrict__ distance2) {
  const index_t first = thread_index() / WARP * OWN * WARP + threadIdx.x % WARP;
  if (first >= n_rows) return;

  int best[OWN] = {};
  float least[OWN];
#pragma unroll
  for (int i = 0; i < OWN; ++i) least[i] = __int_as_float(0x7f800000);

#pragma unroll 1
  for (int k = 0; k < n_centers; k += TILE) {
    float d2[OWN][TILE];
    distances(rows + first * PIECES, (index_t)WARP * PIECES, 1, centers + (index_t)k * PIECES, d2);
#pragma unroll
    for (int j = 0; j < TILE; ++j)
#pragma unroll
      for (int i = 0; i < OWN; ++i)
        if (d2[i][j] < least[i]) {
          least[i] = d2[i][j];
          best[i] = k + j;
        }
  }
#pragma unroll
  for (int i = 0; i < OWN; ++i) {
    const index_t row = first + i * WARP;
    if (row < n_rows) {
      owner[row] = best[i];
      weight[row] = expf(least[i] * falloff[best[i]]);
      distance2[row] = least[i];
    }
  }
}
