// What both searches for a near row share. A tile holds up to 128 queries or members of one group.

struct alignas(16) Span {
  int first, count;  // its entries, among all queries or all members
  int members;       // the entry at which its group's members start
  int member_tile;   // and their first tile
};

// In float64, so that a pair at the very radius is judged as on the host.
__device__ __noinline__ bool are_near(const Piece* __restrict__ rows, index_t a, index_t b,
                                      double radius2) {
  double d2 = 0;
  for (int p = 0; p < PIECES && d2 <= radius2; ++p) {
    const Piece x = rows[a * PIECES + p], y = rows[b * PIECES + p];
#pragma unroll
    for (int c = 0; c < PIECE; ++c) {
      const double gap = (double)x.x[c] - y.x[c];
      d2 += gap * gap;
    }
  }
  return d2 <= radius2;
}
