// The fitness passes on tensor cores: d2 = |x|² - 2 c·x + |c|². The norms are those of the rounded
// points, so d2 is a true distance between slightly moved points. tensor.py decides which balls can
// bear that.

#include "tiles.cuh"

constexpr int RUN = 16;  // tiles summed in float32 before they join the float64 total

// Padding gets an infinite norm, which lies inside no ball.
extern "C" __global__ void round_points(const Piece* __restrict__ points, index_t n_points,
                                        float scale, index_t are_centers,
                                        uint4* __restrict__ halves, float* __restrict__ norms) {
  round_band(points, n_points, scale, are_centers, halves, [=](index_t point, Norms found) {
    norms[point] = point < n_points ? found.rounded : __int_as_float(INFINITE_BITS);
  });
}

#define TENSOR_KERNEL(name, ...)                                                                \
  extern "C" __global__ void __launch_bounds__(TILE, 2)                                         \
      name(const uint4* __restrict__ rows, const float* __restrict__ row_norms, index_t tiles,  \
           index_t slab_tiles, float scale, const uint4* __restrict__ centers,                  \
           const float* __restrict__ center_norms, const float* __restrict__ radii2,            \
           index_t padded, __VA_ARGS__)
#define MY_WORK Work(rows, row_norms, tiles, slab_tiles, scale, centers, center_norms, radii2, padded)

// A block owns one tile of centres and one slab of rows.
struct Work {
  int length;  // of the slab, in tiles
  index_t slab, first_center, first_row;
  const uint4 *rows, *centers;
  const float* row_norms;
  float norm[OWN], limit[OWN];  // a row is inside where |x|² - 2 c·x is under the limit

  __device__ Work(const uint4* all_rows, const float* all_norms, index_t tiles, index_t slab_tiles,
                   float scale, const uint4* all_centers, const float* center_norms,
                   const float* radii2, index_t padded) {
    const int groups = padded / TILE, group = blockIdx.x % groups;
    slab = blockIdx.x / groups;
    const index_t first_tile = slab * slab_tiles;
    length = min(slab_tiles, tiles - first_tile);
    first_center = group * TILE, first_row = first_tile * TILE;
    rows = all_rows + first_tile * CHUNKS * CHUNK;
    row_norms = all_norms + first_row;
    centers = all_centers + (index_t)group * CHUNKS * CHUNK;
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
      norm[i] = center_norms[center(i)];
      limit[i] = radii2[center(i)] * scale * scale - norm[i];
    }
  }

  __device__ index_t center(int i, int thread = threadIdx.x) const {
    return first_center + own_place(i, thread);
  }

  // Calls hit(i, j, sum) for each centre i and row j of a tile that lies inside its ball, and then
  // done(tile), for each tile of the slab. If hits are RARE, one test mostly does for all j.
  template <bool RARE, class Hit, class Done>
  __device__ __forceinline__ void visit(Hit hit, Done done) const {
    sweep(centers, rows, row_norms, length, [](float norm) { return norm; },
          [&](int tile, Sums& sums, const float*) {
#pragma unroll
            for (int i = 0; i < OWN; ++i) {
              float least = sums(i, 0);
#pragma unroll
              for (int j = 1; j < OTHER; ++j) least = fminf(least, sums(i, j));
              if (RARE && !__any_sync(EVERYONE, least < limit[i])) continue;
#pragma unroll
              for (int j = 0; j < OTHER; ++j)
                if (sums(i, j) < limit[i]) hit(i, j, sums(i, j));
            }
            done(tile);
          });
  }
};

// partial: zeros of shape (2 * slabs, 2, padded), for counts and then sums of d2. One thread owns
// each address, so its atomics land in program order.
TENSOR_KERNEL(ball_sums, double* __restrict__ partial) {
  const Work my = MY_WORK;
  const double unit2 = 1 / (scale * scale);
  const int half = threadIdx.x / WARP / 2;
  float count[OWN] = {}, total[OWN] = {};
  my.visit<false>(
      [&](int i, int, float sum) { count[i] += 1, total[i] += sum; },
      [&](int tile) {
        if (tile % RUN != RUN - 1 && tile != my.length - 1) return;
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
          const float inside = quad_sum(count[i]), sum = quad_sum(total[i]);
          double* mine = partial + (2 * my.slab + half) * 2 * padded + my.center(i);
          if (threadIdx.x % 4 == 0 && inside) {
            atomicAdd(mine, inside);
            atomicAdd(mine + padded, fmaxf(fmaf(inside, my.norm[i], sum), 0) * unit2);
          }
          count[i] = total[i] = 0;
        }
      });
}

// counts: (balls, RADIAL_BINS). radii2 holds the histograms' outer edges.
TENSOR_KERNEL(radial_histograms, counter_t* __restrict__ counts) {
  const Work my = MY_WORK;
  counter_t* mine = counts + my.center(0) * RADIAL_BINS;
  float outer[OWN];
#pragma unroll
  for (int i = 0; i < OWN; ++i) outer[i] = radii2[my.center(i)] * scale * scale;
  my.visit<true>(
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
  const int my_lane = threadIdx.x % WARP;
  unsigned hits[OWN / 2] = {};
  my.visit<true>(
      [&](int i, int j, float) { hits[i / 2] |= 1u << (2 * j + i % 2); },
      [&](int tile) {
#pragma unroll
        for (int m = 0; m < OWN / 2; ++m)
          while (const unsigned lanes = __ballot_sync(EVERYONE, hits[m])) {
            const int lane = __ffs(lanes) - 1, thread = threadIdx.x - my_lane + lane;
            const int hit = __ffs(__shfl_sync(EVERYONE, hits[m], lane)) - 1;
            if (lane == my_lane) hits[m] &= hits[m] - 1;
            const index_t k = my.center(2 * m + hit % 2, thread);
            const index_t row = my.first_row + (index_t)tile * TILE + other_place(hit / 2, thread);
            const float steps = steps_to_a_unit(radii2[k]);
#pragma unroll 4
            for (int column = my_lane; column < COLUMNS; column += WARP) {
              const float gap =
                  exact_rows[row * COLUMNS + column] - exact_centers[k * COLUMNS + column];
              add_steps(sums + k * (COLUMNS + 1) + column, gap * steps);
            }
            if (my_lane == 0) atomicAdd(sums + k * (COLUMNS + 1) + COLUMNS, 1);
          }
      });
}
