// Each query's first near member. The tensor cores rule out most pairs, and `are_near` settles the
// rest, so the answer is that of near.cu.

#include "near.cuh"
#include "tiles.cuh"

// A warp copies one point of a tile, less its group's first member: float16 then spends its digits
// on how the group's rows differ. Padding is zero.
extern "C" __global__ void gather(const float* __restrict__ rows,
                                  const index_t* __restrict__ entries,
                                  const index_t* __restrict__ members,
                                  const Span* __restrict__ spans, float* __restrict__ points) {
  const index_t point = thread_index() / WARP;
  const Span span = spans[point / TILE];
  const index_t origin = members[span.members];
  const index_t row = point % TILE < span.count ? entries[span.first + point % TILE] : origin;
  for (int c = threadIdx.x % WARP; c < COLUMNS; c += WARP)
    points[point * COLUMNS + c] = rows[row * COLUMNS + c] - rows[origin * COLUMNS + c];
}

// Gives each point a floor, such that floor(x) + floor(y) - 2 x·y is at most 0 for a near pair.
// Rounding moves the two by e and f, so they then lie within r + e + f, whose square is at most the
// mean of (r + 2e)² and (r + 2f)². SUMMING covers the float32 sums, and `gather`'s difference.
extern "C" __global__ void round_points(const Piece* __restrict__ points, index_t n_points,
                                        const float* __restrict__ greatest, index_t are_queries,
                                        double radius2, uint4* __restrict__ halves,
                                        float* __restrict__ floors) {
  constexpr float SUMMING = 3 * (COLUMNS + 16) * 0x1p-23f;
  int exponent;
  frexpf(*greatest, &exponent);
  const float scale = ldexpf(1, max(-100, min(12 - exponent, 100)));
  const float radius = fmin(sqrt(radius2) * scale, 0x1p24);
  round_band(points, n_points, scale, are_queries, halves, [=](index_t point, Norms norms) {
    const float reach = radius + 2 * sqrtf(norms.error);
    floors[point] = (1 - SUMMING) * norms.rounded - 0.501f * reach * reach - 0x1p-60f;
  });
}

// A block owns a tile of queries, and its group's members stream past.
extern "C" __global__ void __launch_bounds__(TILE, 2)
    first_near(const Piece* __restrict__ rows, const index_t* __restrict__ queries,
               const int* __restrict__ limits, const index_t* __restrict__ members,
               const Span* __restrict__ spans, double radius2, int* __restrict__ found,
               const uint4* __restrict__ own, const float* __restrict__ own_floors,
               const uint4* __restrict__ others, const float* __restrict__ floors) {
  __shared__ int best[TILE];  // each query's first near member so far, or else its limit
  __shared__ float bars[TILE];
  const Span span = spans[blockIdx.x];
  const bool filled = threadIdx.x < span.count;
  const int limit = filled ? limits[span.first + threadIdx.x] : 0;
  best[threadIdx.x] = limit;
  bars[threadIdx.x] = filled ? -own_floors[thread_index()] : -__int_as_float(INFINITE_BITS);
  __syncthreads();

  const auto settle = [&](int query, unsigned candidates, int tile) {
    for (; candidates; candidates &= candidates - 1) {
      const int place = tile * TILE + other_place(__ffs(candidates) - 1);
      if (place >= ((volatile int*)best)[query]) break;
      if (are_near(rows, queries[span.first + query], members[span.members + place], radius2))
        atomicMin(&best[query], place);
    }
  };
  sweep(
      own + (index_t)blockIdx.x * CHUNKS * CHUNK,
      others + (index_t)span.member_tile * CHUNKS * CHUNK,
      floors + (index_t)span.member_tile * TILE,
      (limits[span.first + span.count - 1] + TILE - 1) / TILE, [](float floor) { return floor; },
      [&](int tile, Sums& sums, const float*) {
        unsigned candidates[OWN];
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
          const float bar = bars[own_place(i)];
          candidates[i] = 0;
#pragma unroll
          for (int j = 0; j < OTHER; ++j) candidates[i] |= unsigned(sums(i, j) <= bar) << j;
        }
#pragma unroll
        for (int i = 0; i < OWN; ++i) settle(own_place(i), candidates[i], tile);
        __syncwarp();
      });
  __syncthreads();
  if (filled) found[span.first + threadIdx.x] = best[threadIdx.x] < limit ? best[threadIdx.x] : -1;
}
