// Each query's first near member, without tensor cores.

#include "near.cuh"

// A block owns a tile of queries and a thread one of them. All read the same member at once.
extern "C" __global__ void first_near(const Piece* __restrict__ rows,
                                      const index_t* __restrict__ queries,
                                      const int* __restrict__ limits,
                                      const index_t* __restrict__ members,
                                      const Span* __restrict__ spans, double radius2,
                                      int* __restrict__ found) {
  const Span span = spans[blockIdx.x];
  if (threadIdx.x >= span.count) return;
  const int entry = span.first + threadIdx.x, limit = limits[entry];
  const index_t own = queries[entry];
  const float bar = radius2 * (1 + (COLUMNS + 8) * 0x1p-22) + 0x1p-120;
  int place = 0;
  for (; place < limit; ++place) {
    const index_t other = members[span.members + place];
    float d2[1][1];
    distances(rows + own * PIECES, 0, 1, rows + other * PIECES, d2);
    if (d2[0][0] <= bar && are_near(rows, own, other, radius2)) break;
  }
  found[entry] = place < limit ? place : -1;
}
