// What the kernels share. source.py defines COLUMNS and the constants of
// passes.py and front_steps.py in front of this header.

typedef long long index_t;
typedef unsigned long long counter_t;  // integer atomics give the same sum in any order

[[maybe_unused]] constexpr int WARP = 32;
// Points are read in the widest aligned pieces that divide a row.
constexpr int PIECE = COLUMNS % 4 == 0 ? 4 : COLUMNS % 2 == 0 ? 2 : 1;
[[maybe_unused]] constexpr int PIECES = COLUMNS / PIECE;

struct alignas(4 * PIECE) Piece {
  float x[PIECE];
};

__device__ inline index_t thread_index() { return (index_t)blockIdx.x * blockDim.x + threadIdx.x; }

// The bin of a radial histogram in which d2 lies, if it is under the outer edge.
__device__ inline int radial_bin(float d2, float outer) {
  return max(RADIAL_BINS - 1 - ((__float_as_int(outer) - 1 - __float_as_int(d2)) >> RADIAL_BIN_BITS), 0);
}

// Steps to a unit of length, in the fixed-point sums of one ball.
__device__ inline float fixed_point_scale(float radius2) { return (float)FIXED_POINT / sqrtf(fmaxf(radius2, 1e-37f)); }

// Squared distances from this thread's OWN points to OTHER consecutive points that its whole warp
// reads at once. Piece p of own point i is own[i * point_step + p * piece_step]. Differences are
// taken directly, so a tight cluster far from the origin loses nothing.
template <int OWN, int OTHER>
__device__ __forceinline__ void distances(const Piece* __restrict__ own, index_t point_step,
                                          index_t piece_step, const Piece* __restrict__ others,
                                          float (&d2)[OWN][OTHER]) {
#pragma unroll
  for (int i = 0; i < OWN; ++i)
#pragma unroll
    for (int j = 0; j < OTHER; ++j) d2[i][j] = 0;

#pragma unroll(PIECES <= 4 ? PIECES : 4 / PIECE)
  for (int p = 0; p < PIECES; ++p) {
    Piece mine[OWN];
#pragma unroll
    for (int i = 0; i < OWN; ++i) mine[i] = own[i * point_step + p * piece_step];
#pragma unroll
    for (int j = 0; j < OTHER; ++j) {
      const Piece other = others[j * PIECES + p];
#pragma unroll
      for (int c = 0; c < PIECE; ++c)
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
          const float gap = mine[i].x[c] - other.x[c];
          d2[i][j] = fmaf(gap, gap, d2[i][j]);
        }
    }
  }
}

// Keeps the least values seen, in order, with their names. The earlier of two equals stays ahead.
template <int PLACES>
__device__ __forceinline__ void insert_sorted(float value, int name, float (&least)[PLACES],
                                              int (&names)[PLACES]) {
  if (!(value < least[PLACES - 1])) return;
#pragma unroll
  for (int place = PLACES - 1; place >= 0; --place) {
    const int above = max(place - 1, 0);
    const bool shifts = place > 0 && value < least[above], lands = value < least[place];
    names[place] = shifts ? names[above] : lands ? name : names[place];
    least[place] = shifts ? least[above] : lands ? value : least[place];
  }
}
