// The fitness pass. A warp owns one slab of rows and one group of 128 centres, four to a thread.
// The rows end in NaN padding, which lies inside no ball, so no tile is ragged.

constexpr int OWN = 4;
constexpr int TILE = 16;
constexpr int RUN = 64;  // rows summed in float32 before they join the float64 total

// centers: (PIECES, padded) pieces. partial: (slabs, 2, padded), counts and then sums of d2.
extern "C" __global__ void __launch_bounds__(128, 3)
    ball_sums(const Piece* __restrict__ rows, index_t n_rows, index_t slab_rows,
              const Piece* __restrict__ centers, const float* __restrict__ radii2, index_t padded,
              double* __restrict__ partial) {
  const index_t groups = padded / (OWN * WARP), warp = thread_index() / WARP;
  const index_t slab = warp / groups, first = warp % groups * OWN * WARP + threadIdx.x % WARP;
  const index_t begin = slab * slab_rows, end = min(begin + slab_rows, n_rows);
  if (begin >= n_rows) return;

  float radius2[OWN];
  double count[OWN] = {}, total[OWN] = {};
#pragma unroll
  for (int i = 0; i < OWN; ++i) radius2[i] = radii2[first + i * WARP];

  for (index_t run = begin; run < end; run += RUN) {
    float run_count[OWN] = {}, run_total[OWN] = {};
    const int length = min((index_t)RUN, end - run);
#pragma unroll 1
    for (int row = 0; row < length; row += TILE) {
      float d2[OWN][TILE];
      distances(centers + first, WARP, padded, rows + (run + row) * PIECES, d2);
#pragma unroll
      for (int j = 0; j < TILE; ++j)
#pragma unroll
        for (int i = 0; i < OWN; ++i)
          if (d2[i][j] < radius2[i]) {
            run_count[i] += 1;
            run_total[i] += d2[i][j];
          }
    }
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
      count[i] += run_count[i];
      total[i] += run_total[i];
    }
  }
#pragma unroll
  for (int i = 0; i < OWN; ++i) {
    partial[2 * slab * padded + first + i * WARP] = count[i];
    partial[(2 * slab + 1) * padded + first + i * WARP] = total[i];
  }
}
