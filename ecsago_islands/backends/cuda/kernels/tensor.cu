// The fitness passes on tensor cores, for sm_80 and later: d2 = |x|² - 2 c·x + |c|², with points
// rounded to float16 and sums in float32. The norms are those of the rounded points, so d2 is a
// true distance between slightly moved points. tensor.py decides which balls can bear that.
//
// Rounded points lie in the order that mma.m16n8k16 reads them, as uint4 of shape
// (tiles of 128 points, steps of 16 columns, 8 bands of 16 points, lanes).

constexpr int TILE = 128;  // points; also the threads in a block
constexpr int BANDS = TILE / 16;
constexpr int CHUNKS = (COLUMNS + 31) / 32;  // two steps each
constexpr int CHUNK = 2 * BANDS * WARP;      // uint4 in one chunk of one tile
constexpr int STAGES = 4;                    // chunks of rows in shared memory
constexpr int RUN = 16;  // tiles summed in float32 before they join the float64 total
constexpr unsigned EVERYONE = 0xffffffff;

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

// Rounds two values into one word, and adds their squares to `norm`.
__device__ inline unsigned rounded(float low, float high, float& norm) {
  unsigned word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  asm("{.reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
      : "=f"(low), "=f"(high)
      : "r"(word));
  norm += low * low + high * high;
  return word;
}

// A warp owns one band. Centres are stored times -2. Padding gets an infinite norm, which lies
// inside no ball.
extern "C" __global__ void round_points(const float* __restrict__ points, index_t n_points,
                                        float scale, index_t are_centers,
                                        uint4* __restrict__ halves, float* __restrict__ norms) {
  const index_t band = thread_index() / WARP;
  const int lane = threadIdx.x % WARP;
  const index_t upper = band * 16 + lane / 4, lower = upper + 8;
  const float factor = are_centers ? -2 * scale : scale;
  float norm[2] = {};
#pragma unroll 4
  for (int step = 0; step < 2 * CHUNKS; ++step) {
    const auto word = [&](index_t point, int column, float& sum) {
      const auto at = [&](int j) {
        return point < n_points && j < COLUMNS ? factor * points[point * COLUMNS + j] : 0;
      };
      return rounded(at(column), at(column + 1), sum);
    };
    const int column = 16 * step + lane % 4 * 4;
    const unsigned a = word(upper, column, norm[0]), b = word(upper, column + 2, norm[0]);
    const unsigned c = word(lower, column, norm[1]), d = word(lower, column + 2, norm[1]);
    halves[band / BANDS * CHUNKS * CHUNK + (step * BANDS + band % BANDS) * WARP + lane] =
        are_centers ? make_uint4(a, c, b, d) : make_uint4(a, b, c, d);
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const index_t point = i ? lower : upper;
    const float total = quad_sum(norm[i]) * (are_centers ? 0.25f : 1);
    if (lane % 4 == 0) norms[point] = point < n_points ? total : __int_as_float(0x7f800000);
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

#define TENSOR_KERNEL(name, ...)                                                                \
  extern "C" __global__ void __launch_bounds__(TILE, 2)                                         \
      name(const uint4* __restrict__ rows, const float* __restrict__ row_norms, index_t tiles,  \
           index_t slab_tiles, float scale, const uint4* __restrict__ centers,                  \
           const float* __restrict__ center_norms, const float* __restrict__ radii2,            \
           index_t padded, __VA_ARGS__)
#define MY_WORK Work(rows, row_norms, tiles, slab_tiles, scale, centers, center_norms, radii2, padded)

// A block owns one tile of centres and one slab of rows. Its four warps own the quarters of each
// product of two tiles. Of a quarter's 64 by 64 pairs, a thread sees 8 centres by 16 rows.
struct Work {
  static constexpr int OWN = 8, OTHER = 16;
  typedef float Sums[OWN / 2][OTHER / 2][4];  // |x|² - 2 c·x

  int lane, half, length;  // the warp's half of each tile of rows, and the slab's tiles
  index_t slab, first_center, first_row;
  const uint4 *rows, *centers;
  const float* row_norms;
  float norm[OWN], limit[OWN];  // a row is inside where its sum is under the limit

  __device__ Work(const uint4* all_rows, const float* all_norms, index_t tiles, index_t slab_tiles,
                   float scale, const uint4* all_centers, const float* center_norms,
                   const float* radii2, index_t padded) {
    const int groups = padded / TILE, group = blockIdx.x % groups, side = threadIdx.x / WARP % 2;
    lane = threadIdx.x % WARP, half = threadIdx.x / WARP / 2, slab = blockIdx.x / groups;
    const index_t first_tile = slab * slab_tiles;
    length = min(slab_tiles, tiles - first_tile);
    first_center = group * TILE + side * TILE / 2;
    first_row = first_tile * TILE + half * TILE / 2;
    rows = all_rows + first_tile * CHUNKS * CHUNK + threadIdx.x;
    row_norms = all_norms + first_tile * TILE;
    centers = all_centers + (index_t)group * CHUNKS * CHUNK + side * BANDS / 2 * WARP + lane;
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
      norm[i] = center_norms[center(i, lane)];
      limit[i] = radii2[center(i, lane)] * scale * scale - norm[i];
    }
  }

  __device__ index_t center(int i, int of_lane) const { return first_center + 8 * i + of_lane / 4; }
  __device__ index_t row(int tile, int j, int of_lane) const {
    return first_row + (index_t)tile * TILE + j / 2 * 8 + of_lane % 4 * 2 + j % 2;
  }

  // Calls hit(i, j, sum) for each centre i and row j of a tile that lies inside its ball, and then
  // done(tile), for each tile of the slab.
  template <class Hit, class Done>
  __device__ __forceinline__ void sweep(Hit hit, Done done) const {
    __shared__ uint4 ring[STAGES][CHUNK];
    __shared__ float4 ring_norms[STAGES][TILE / 4];

    const auto fetch = [&](unsigned item) {
      if (item < length * CHUNKS) {
#pragma unroll
        for (int i = 0; i < CHUNK; i += TILE)
          copy_soon(&ring[item % STAGES][i + threadIdx.x], rows + (index_t)item * CHUNK + i);
        if (item % CHUNKS == 0 && threadIdx.x < TILE / 4)
          copy_soon(&ring_norms[item % STAGES][lane],
                    row_norms + (index_t)(item / CHUNKS) * TILE + 4 * lane);
      }
      asm volatile("cp.async.commit_group;");
    };
    uint4 mine[2][OWN / 2];
    const auto load_centers = [&](int chunk) {
#pragma unroll
      for (int step = 0; step < 2; ++step)
#pragma unroll
        for (int m = 0; m < OWN / 2; ++m)
          mine[step][m] = __ldg(centers + chunk * CHUNK + (step * BANDS + m) * WARP);
    };
    // Past the barrier this chunk has arrived for everyone, and the one before it is free.
    const auto await = [&](unsigned item) {
      asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
      __syncthreads();
      fetch(item + STAGES - 1);
    };
    const auto multiply = [&](unsigned item, Sums& sums) {
#pragma unroll
      for (int step = 0; step < 2; ++step)
#pragma unroll
        for (int n = 0; n < BANDS / 2; ++n) {
          const uint4 x = ring[item % STAGES][(step * BANDS + half * BANDS / 2 + n) * WARP + lane];
#pragma unroll
          for (int m = 0; m < OWN / 2; ++m) {
            multiply_add(sums[m][2 * n], mine[step][m], x.x, x.y);
            multiply_add(sums[m][2 * n + 1], mine[step][m], x.z, x.w);
          }
        }
    };

    for (int item = 0; item < STAGES - 1; ++item) fetch(item);
    load_centers(0);
#pragma unroll 1
    for (int tile = 0; tile < length; ++tile) {
      const unsigned first = tile * CHUNKS;
      await(first);
      const float2* norms = (const float2*)ring_norms[first % STAGES] + half * TILE / 4 + lane % 4;
      Sums sums;
#pragma unroll
      for (int n = 0; n < OTHER / 2; ++n) {
        const float2 pair = norms[4 * n];
#pragma unroll
        for (int e = 0; e < 2 * OWN; ++e) sums[e / 4][n][e % 4] = e % 2 ? pair.y : pair.x;
      }
      multiply(first, sums);
#pragma unroll 1
      for (int chunk = 1; chunk < CHUNKS; ++chunk) {
        load_centers(chunk);
        await(first + chunk);
        multiply(first + chunk, sums);
      }
      if (CHUNKS > 1) load_centers(0);
#pragma unroll
      for (int j = 0; j < OTHER; ++j)
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
          const float sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
          if (sum < limit[i]) hit(i, j, sum);
        }
      done(tile);
    }
  }
};

// partial: zeros of shape (2 * slabs, 2, padded), for counts and then sums of d2. One thread owns
// each address, so its atomics land in program order.
TENSOR_KERNEL(ball_sums, double* __restrict__ partial) {
  const Work my = MY_WORK;
  const double unit2 = 1 / (scale * scale);
  float count[Work::OWN] = {}, total[Work::OWN] = {};
  my.sweep([&](int i, int, float sum) { count[i] += 1, total[i] += sum; },
           [&](int tile) {
             if (tile % RUN != RUN - 1 && tile != my.length - 1) return;
#pragma unroll
             for (int i = 0; i < Work::OWN; ++i) {
               const float inside = quad_sum(count[i]), sum = quad_sum(total[i]);
               double* mine = partial + (2 * my.slab + my.half) * 2 * padded + my.center(i, my.lane);
               if (my.lane % 4 == 0 && inside) {
                 atomicAdd(mine, inside);
                 atomicAdd(mine + padded, fmaxf(fmaf(inside, my.norm[i], sum), 0) * unit2);
               }
               count[i] = total[i] = 0;
             }
           });
}

// counts: (padded, RADIAL_BINS). radii2 holds the histograms' outer edges.
TENSOR_KERNEL(radial_histograms, counter_t* __restrict__ counts) {
  const Work my = MY_WORK;
  counter_t* mine = counts + my.center(0, my.lane) * RADIAL_BINS;
  float outer[Work::OWN];
#pragma unroll
  for (int i = 0; i < Work::OWN; ++i) outer[i] = radii2[my.center(i, my.lane)] * scale * scale;
  my.sweep(
      [&](int i, int, float sum) {
        const int bin = radial_bin(fmaxf(sum + my.norm[i], 0), outer[i]);
        atomicAdd(mine + 8 * i * RADIAL_BINS + min(bin, RADIAL_BINS - 1), 1);
      },
      [](int) {});
}

// sums: as in balls.cu, from the float32 points. Few rows lie inside a ball, so each thread notes
// its hits, and the whole warp then adds each one, a column to a lane.
TENSOR_KERNEL(mean_shift_sums, const float* __restrict__ exact_rows,
              const float* __restrict__ exact_centers, counter_t* __restrict__ sums) {
  const Work my = MY_WORK;
  unsigned hits[Work::OWN / 2] = {};
  my.sweep([&](int i, int j, float) { hits[i / 2] |= 1u << (2 * j + i % 2); },
           [&](int tile) {
#pragma unroll
             for (int m = 0; m < Work::OWN / 2; ++m)
               while (const unsigned lanes = __ballot_sync(EVERYONE, hits[m])) {
                 const int lane = __ffs(lanes) - 1;
                 const int hit = __ffs(__shfl_sync(EVERYONE, hits[m], lane)) - 1;
                 if (lane == my.lane) hits[m] &= hits[m] - 1;
                 const index_t k = my.center(2 * m + hit % 2, lane), row = my.row(tile, hit / 2, lane);
                 const float steps = fixed_point_scale(radii2[k]);
#pragma unroll 2
                 for (int column = my.lane; column < COLUMNS; column += WARP) {
                   const float gap =
                       exact_rows[row * COLUMNS + column] - exact_centers[k * COLUMNS + column];
                   atomicAdd(sums + k * (COLUMNS + 1) + column, (index_t)__float2int_rn(gap * steps));
                 }
                 if (my.lane == 0) atomicAdd(sums + k * (COLUMNS + 1) + COLUMNS, 1);
               }
           });
}
