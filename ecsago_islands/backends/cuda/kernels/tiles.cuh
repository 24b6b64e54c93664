// Products of points on tensor cores, for sm_80 and later: float16 values and float32 sums.
//
// Rounded points lie in the order that mma.m16n8k16 reads them, as uint4 of shape
// (tiles of 128 points, steps of 16 columns, 8 bands of 16 points, lanes). A block keeps one tile
// as its own, and tiles of other points stream past. Own points are stored times -2.

constexpr int TILE = 128;  // points; also the threads in a block
constexpr int BANDS = TILE / 16;
constexpr int CHUNKS = (COLUMNS + 31) / 32;  // two steps each
constexpr int CHUNK = 2 * BANDS * WARP;      // uint4 in one chunk of one tile
constexpr int STAGES = 4;                    // chunks of other points in shared memory

// Each thread strides over the values. Floats of one sign are ordered as their bits are.
extern "C" __global__ void greatest_magnitude(const float* __restrict__ values, index_t length,
                                              int* __restrict__ greatest) {
  float mine = 0;
#pragma unroll 8
  for (index_t i = thread_index(); i < length; i += (index_t)gridDim.x * blockDim.x)
    mine = fmaxf(mine, fabsf(values[i]));
  const int most = __reduce_max_sync(EVERYONE, __float_as_int(mine));
  if (threadIdx.x % WARP == 0) atomicMax(greatest, most);
}

// The sum over four neighbouring lanes, which share their points.
__device__ inline float quad_sum(float value) {
  value += __shfl_xor_sync(EVERYONE, value, 1);
  return value + __shfl_xor_sync(EVERYONE, value, 2);
}

// The squared norms of a scaled point, of what it was rounded to, and of their difference.
struct Norms {
  float exact, rounded, error;

  // Rounds two more values into one word. Those beyond float16's range stop at its ends.
  __device__ unsigned round(float first, float second) {
    float low = fminf(fmaxf(first, -65504), 65504), high = fminf(fmaxf(second, -65504), 65504);
    unsigned word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    asm("{.reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
        : "=f"(low), "=f"(high)
        : "r"(word));
    exact += first * first + second * second;
    rounded += low * low + high * high;
    error += (first - low) * (first - low) + (second - high) * (second - high);
    return word;
  }
};

// A warp rounds one band, and calls done(point, norms) for each of its points. Padding is zero.
// The points are all up to n_points, or else those that are `listed`, where -1 is padding.
template <class Done>
__device__ __forceinline__ void round_band(const Piece* __restrict__ points, index_t n_points,
                                           float scale, bool own, uint4* __restrict__ halves,
                                           Done done, const int* __restrict__ listed = nullptr) {
  const index_t band = thread_index() / WARP;
  const int lane = threadIdx.x % WARP;
  const float factor = own ? -2 * scale : scale, share = own ? 0.25f : 1;
  Norms norms[2] = {};
  index_t source[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const index_t point = band * 16 + 8 * i + lane / 4;
    source[i] = point >= n_points ? -1 : listed ? listed[point] : point;
  }
#pragma unroll 4
  for (int step = 0; step < 2 * CHUNKS; ++step) {
    uint2 words[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float x[4];
#pragma unroll
      for (int j = 0; j < 4; j += PIECE) {
        const int p = (16 * step + lane % 4 * 4 + j) / PIECE;
        Piece piece = {};
        if (source[i] >= 0 && p < PIECES) piece = points[source[i] * PIECES + p];
#pragma unroll
        for (int k = 0; k < PIECE; ++k) x[j + k] = factor * piece.x[k];
      }
      words[i] = {norms[i].round(x[0], x[1]), norms[i].round(x[2], x[3])};
    }
    const auto [upper, lower] = words;
    halves[band / BANDS * CHUNKS * CHUNK + (step * BANDS + band % BANDS) * WARP + lane] =
        own ? make_uint4(upper.x, lower.x, upper.y, lower.y)
            : make_uint4(upper.x, upper.y, lower.x, lower.y);
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const Norms total = {share * quad_sum(norms[i].exact), share * quad_sum(norms[i].rounded),
                         share * quad_sum(norms[i].error)};
    if (lane % 4 == 0) done(band * 16 + 8 * i + lane / 4, total);
  }
}

__device__ inline void copy_soon(void* shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                   (unsigned)__cvta_generic_to_shared(shared)),
               "l"(global));
}

__device__ inline void multiply_add(float (&sum)[4], uint4 a, unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// A block's four warps own the quarters of each product of two tiles. Of a quarter's 64 by 64
// pairs, a thread sees OWN own points by OTHER others.
constexpr int OWN = 8, OTHER = 16;

struct Sums {
  float fragments[OWN / 2][OTHER / 2][4];

  __device__ float& operator()(int i, int j) { return fragments[i / 2][j / 2][i % 2 * 2 + j % 2]; }
};

// Where in their tiles lie a thread's own point i, and its other point j.
__device__ inline int own_place(int i, int thread = threadIdx.x) {
  return thread / WARP % 2 * (TILE / 2) + 8 * i + thread % WARP / 4;
}
__device__ inline int other_place(int j, int thread = threadIdx.x) {
  return thread / WARP / 2 * (TILE / 2) + j / 2 * 8 + thread % 4 * 2 + j % 2;
}

// Multiplies the tile `own` by `length` tiles of `others`, each of whose points has a note. A sum
// begins as start(note), and gains -2 own·other. After each tile comes done(tile, sums, its notes).
template <class Note, class Start, class Done>
__device__ __forceinline__ void sweep(const uint4* own, const uint4* others, const Note* notes,
                                      int length, Start start, Done done) {
  constexpr int NOTES = TILE * sizeof(Note) / sizeof(uint4);
  __shared__ uint4 ring[STAGES][CHUNK], ring_notes[STAGES][NOTES];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;

  const auto fetch = [&](unsigned item) {
    if (item < length * CHUNKS) {
#pragma unroll
      for (int i = 0; i < CHUNK; i += TILE)
        copy_soon(&ring[item % STAGES][i + threadIdx.x],
                  others + (index_t)item * CHUNK + i + threadIdx.x);
      if (item % CHUNKS == 0 && threadIdx.x < NOTES)
        copy_soon(&ring_notes[item / CHUNKS % STAGES][threadIdx.x],
                  (const uint4*)notes + (index_t)(item / CHUNKS) * NOTES + threadIdx.x);
    }
    asm volatile("cp.async.commit_group;");
  };
  uint4 mine[2][OWN / 2];
  const auto load_own = [&](int chunk, int step) {
#pragma unroll
    for (int m = 0; m < OWN / 2; ++m)
      mine[step][m] =
          __ldg(own + chunk * CHUNK + (step * BANDS + warp % 2 * BANDS / 2 + m) * WARP + lane);
  };
  // Past the barrier this chunk has arrived for everyone, and the one before it is free.
  const auto await = [&](unsigned item) {
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    __syncthreads();
    fetch(item + STAGES - 1);
  };
  // Own points come straight from memory, a step ahead of their use.
  const auto multiply = [&](unsigned item, int next_chunk, Sums& sums) {
#pragma unroll
    for (int step = 0; step < 2; ++step) {
#pragma unroll
      for (int n = 0; n < BANDS / 2; ++n) {
        const uint4 x = ring[item % STAGES][(step * BANDS + warp / 2 * BANDS / 2 + n) * WARP + lane];
#pragma unroll
        for (int m = 0; m < OWN / 2; ++m) {
          multiply_add(sums.fragments[m][2 * n], mine[step][m], x.x, x.y);
          multiply_add(sums.fragments[m][2 * n + 1], mine[step][m], x.z, x.w);
        }
      }
      if (CHUNKS > 1) load_own(next_chunk, step);
    }
  };

  for (int item = 0; item < STAGES - 1; ++item) fetch(item);
  load_own(0, 0), load_own(0, 1);
#pragma unroll 1
  for (unsigned tile = 0; tile < length; ++tile) {
    const unsigned first = tile * CHUNKS;
    await(first);
    const Note* tile_notes = (const Note*)ring_notes[tile % STAGES];
    Sums sums;
#pragma unroll
    for (int j = 0; j < OTHER; ++j)
#pragma unroll
      for (int i = 0; i < OWN; ++i) sums(i, j) = start(tile_notes[other_place(j)]);
    multiply(first, 1, sums);
#pragma unroll 1
    for (int chunk = 1; chunk < CHUNKS; ++chunk) {
      await(first + chunk);
      multiply(first + chunk, chunk + 1 < CHUNKS ? chunk + 1 : 0, sums);
    }
    done(tile, sums, tile_notes);
  }
}
