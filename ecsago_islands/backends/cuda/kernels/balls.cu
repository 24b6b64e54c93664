// The fitness passes in float32. A warp owns one slab of rows and one group of centres.
// The rows end in NaN padding, which lies inside no ball, so no tile is ragged.
// centers is (PIECES, padded) pieces, and NaN pads it and radii2 in the same way.

constexpr int OWN = 4;  // centres to a thread
constexpr int SUMS_OWN = COLUMNS <= 2 ? 8 : OWN;  // short rows leave registers for more
constexpr int TILE = 16;
constexpr int RUN = 256;  // rows summed in float32 before they join the float64 total

#define BALL_KERNEL(name, ...)                                                              \
  extern "C" __global__ void __launch_bounds__(128, 3)                                      \
      name(const Piece* __restrict__ rows, index_t n_rows, index_t slab_rows,               \
           const Piece* __restrict__ centers, const float* __restrict__ radii2, index_t padded, \
           __VA_ARGS__)

template <int OWN>
struct Work {
  index_t slab, begin, end;
  index_t first;  // this thread's centres are first, first + WARP, ...
  float radius2[OWN];

  __device__ Work(index_t n_rows, index_t slab_rows, const float* radii2, index_t padded) {
    const index_t groups = padded / (OWN * WARP), warp = thread_index() / WARP;
    slab = warp / groups;
    first = warp % groups * OWN * WARP + threadIdx.x % WARP;
    begin = slab * slab_rows;
    end = min(begin + slab_rows, n_rows);
#pragma unroll
    for (int i = 0; i < OWN; ++i) radius2[i] = radii2[first + i * WARP];
  }

  // Calls hit(i, j, d2) for each centre i and row + j of one tile that lies inside its ball.
  template <class Hit>
  __device__ __forceinline__ void tile(const Piece* rows, index_t row, const Piece* centers,
                                       index_t padded, Hit hit) const {
    float d2[OWN][TILE];
    const auto aligned = (const Piece*)__builtin_assume_aligned(rows + row * PIECES, 16);
    distances(centers + first, WARP, padded, aligned, d2);
#pragma unroll
    for (int j = 0; j < TILE; ++j)
#pragma unroll
      for (int i = 0; i < OWN; ++i)
        if (d2[i][j] < radius2[i]) hit(i, j, d2[i][j]);
  }
};

// partial: (slabs, 2, padded), counts and then sums of d2.
BALL_KERNEL(ball_sums, double* __restrict__ partial) {
  constexpr int OWN = SUMS_OWN;
  const Work<OWN> my(n_rows, slab_rows, radii2, padded);
  if (my.begin >= n_rows) return;
  double count[OWN] = {}, total[OWN] = {};
  for (index_t run = my.begin; run < my.end; run += RUN) {
    float run_count[OWN] = {}, run_total[OWN] = {};
    const int length = min((index_t)RUN, my.end - run);
#pragma unroll 1
    for (int row = 0; row < length; row += TILE)
      my.tile(rows, run + row, centers, padded, [&](int i, int, float d2) {
        run_count[i] += 1;
        run_total[i] += d2;
      });
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
      count[i] += run_count[i];
      total[i] += run_total[i];
    }
  }
#pragma unroll
  for (int i = 0; i < OWN; ++i) {
    partial[2 * my.slab * padded + my.first + i * WARP] = count[i];
    partial[(2 * my.slab + 1) * padded + my.first + i * WARP] = total[i];
  }
}

// counts: (balls, RADIAL_BINS). radii2 holds the histograms' outer edges.
BALL_KERNEL(radial_histograms, counter_t* __restrict__ counts) {
  const Work<OWN> my(n_rows, slab_rows, radii2, padded);
  counter_t* mine = counts + my.first * RADIAL_BINS;
#pragma unroll 1
  for (index_t row = my.begin; row < my.end; row += TILE)
    my.tile(rows, row, centers, padded, [&](int i, int, float d2) {
      atomicAdd(mine + i * WARP * RADIAL_BINS + radial_bin(d2, my.radius2[i]), 1);
    });
}

// sums: (balls, COLUMNS + 1), of x - centre in steps, and then of 1.
// Few rows lie inside a ball, so each thread first notes its hits and then visits only those.
BALL_KERNEL(mean_shift_sums, counter_t* __restrict__ sums) {
  const Work<OWN> my(n_rows, slab_rows, radii2, padded);
#pragma unroll 1
  for (index_t row = my.begin; row < my.end; row += TILE) {
    counter_t hits = 0;
    my.tile(rows, row, centers, padded, [&](int i, int j, float) { hits |= 1ull << j * OWN + i; });
    for (; hits; hits &= hits - 1) {
      const int hit = __ffsll(hits) - 1;
      const index_t center = my.first + hit % OWN * WARP;
      const float steps = steps_to_a_unit(radii2[center]);
      counter_t* mine = sums + center * (COLUMNS + 1);
#pragma unroll 2
      for (int p = 0; p < PIECES; ++p) {
        const Piece x = rows[(row + hit / OWN) * PIECES + p], c = centers[p * padded + center];
#pragma unroll
        for (int k = 0; k < PIECE; ++k)
          add_steps(mine + p * PIECE + k, (x.x[k] - c.x[k]) * steps);
      }
      atomicAdd(mine + COLUMNS, 1);
    }
  }
}
