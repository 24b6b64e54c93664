// Lloyd's k-means on tensor cores, all in float16, with the package's own tiled product.

#include "tiles.cuh"

// Padding gets an infinite norm, so it is nearest to no row.
extern "C" __global__ void to_halves(const Piece* __restrict__ points, index_t n_points, float scale,
                                     index_t are_rows, uint4* __restrict__ halves,
                                     float* __restrict__ squares) {
  round_band(points, n_points, scale, are_rows, halves, [=](index_t point, Norms norms) {
    squares[point] = point < n_points ? norms.rounded : __int_as_float(INFINITE_BITS);
  });
}

// A block owns one tile of rows and one split of the centres. best begins as all ones, and gets
// the bits of each row's least d2 above the number of that centre.
extern "C" __global__ void __launch_bounds__(TILE, 2)
    nearest(const uint4* __restrict__ rows, const float* __restrict__ row_norms,
            const uint4* __restrict__ centers, const float* __restrict__ norms, index_t tiles,
            index_t splits, index_t split_tiles, counter_t* __restrict__ best) {
  const index_t row_tile = blockIdx.x / splits, first = blockIdx.x % splits * split_tiles;
  float least[OWN];
  int name[OWN] = {};
#pragma unroll
  for (int i = 0; i < OWN; ++i) least[i] = 3e38f;
  sweep(rows + row_tile * CHUNKS * CHUNK, centers + first * CHUNKS * CHUNK, norms + first * TILE,
        min(split_tiles, tiles - first), [](float norm) { return norm; },
        [&](int tile, Sums& sums, const float*) {
#pragma unroll
          for (int j = 0; j < OTHER; ++j)
#pragma unroll
            for (int i = 0; i < OWN; ++i)
              if (sums(i, j) < least[i]) least[i] = sums(i, j), name[i] = tile * OTHER + j;
        });
#pragma unroll
  for (int i = 0; i < OWN; ++i) {
    const index_t row = row_tile * TILE + own_place(i);
    const counter_t bits = __float_as_uint(fmaxf(least[i] + row_norms[row], 0));
    counter_t found = bits << 32 | (first + name[i] / OTHER) * TILE + other_place(name[i] % OTHER);
    found = min(found, __shfl_xor_sync(EVERYONE, found, 1));
    found = min(found, __shfl_xor_sync(EVERYONE, found, 2));
    if (threadIdx.x % 4 == 0) atomicMin(best + row, found);
  }
}

// A thread per row. Only a row that changed its label moves between the sums, which are
// (centres, COLUMNS + 1) with the counts last. Its whole warp moves it.
extern "C" __global__ void move_rows(const float* __restrict__ rows, index_t n_rows,
                                     const counter_t* __restrict__ best, int* __restrict__ labels,
                                     double* __restrict__ sums) {
  const index_t row = thread_index();
  const int lane = threadIdx.x % WARP;
  int before = 0, after = 0;
  if (row < n_rows) before = labels[row], labels[row] = after = best[row];
  for (unsigned moved = __ballot_sync(EVERYONE, before != after); moved; moved &= moved - 1) {
    const int mover = __ffs(moved) - 1;
    const index_t from = __shfl_sync(EVERYONE, before, mover), to = __shfl_sync(EVERYONE, after, mover);
#pragma unroll 4
    for (int column = lane; column <= COLUMNS; column += WARP) {
      const double x = column < COLUMNS ? rows[(row - lane + mover) * COLUMNS + column] : 1;
      atomicAdd(sums + to * (COLUMNS + 1) + column, x);
      if (from >= 0) atomicAdd(sums + from * (COLUMNS + 1) + column, -x);
    }
  }
}
