// What the kernels share. source.py defines COLUMNS and the constants of
// passes.py and front_steps.py in front of this header.

typedef long long index_t;
typedef unsigned long long counter_t;  // integer atomics give the same sum in any order

[[maybe_unused]] constexpr int WARP = 32;
[[maybe_unused]] constexpr unsigned EVERYONE = 0xffffffff;
[[maybe_unused]] constexpr int INFINITE_BITS = 0x7f800000;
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

// The steps of an exact sum to a unit of length: STEPS over `unit_lengths` of passes.py.
__device__ inline float steps_to_a_unit(float scale2) {
  const int exponent = (__float_as_int(fminf(fmaxf(scale2, 0x1p-100f), 0x1p120f)) >> 23) - 126;
  return (float)STEPS * __int_as_float((127 - (exponent >> 1)) << 23);
}

// Adds a term to an exact sum, as whole steps.
__device__ inline void add_steps(counter_t* sum, float steps) { atomicAdd(sum, __float2ll_rn(steps)); }

// Squared distances from this thread's OWN points to OTHER consecutive points that its whole warp
// reads at once. Piece p of own point i is own[i * point_step + p * piece_step]. Differences are
// taken directly, so a tight cluster far from the origin loses nothing.
template <int OWN, int OTHER, int UNROLL = (PIECES <= 4 ? PIECES : 4 / PIECE)>
__device__ __forceinline__ void distances(const Piece* __restrict__ own, index_t point_step,
                                          index_t piece_step, const Piece* __restrict__ others,
                                          float (&d2)[OWN][OTHER]) {
#pragma unroll
  for (int i = 0; i < OWN; ++i)
#pragma unroll
    for (int j = 0; j < OTHER; ++j) d2[i][j] = 0;

#pragma unroll UNROLL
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
