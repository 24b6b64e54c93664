// Ranks centres as ranking.cu does, to the bit, but scores only a shortlist of them in float32.
//
// The tensor cores give a lower bound on the nll of every pair of a row and a centre. Each set of
// centres is cut into splits, and each split into the STREAMS that different threads see. A stream
// keeps its DEPTH least bounds, so the last of those also bounds all that it dropped. A row is
// settled if no dropped centre could take a place that is wanted. Otherwise it is doubtful.

#include "places.cuh"
#include "tiles.cuh"

constexpr int STREAMS = 8;
constexpr int DEPTH = 4;
constexpr int NAME_MASK = 32 * OTHER - 1;  // a split has at most 32 tiles
constexpr int NO_KEY = 0x7fffffff;

// A key is the bits of a bound on nll - least offset, of which the lowest give way to the centre's
// number in its stream. As integers, keys are in the order of their bounds, if a negative bound
// counts as zero.
struct alignas(16) Keys {
  int key[DEPTH];

  // Merging two at a time takes fewer comparisons, and no branch.
  __device__ void insert(int a, int b) {
    const int low = min(a, b), high = max(a, b);
#pragma unroll
    for (int d = DEPTH - 1; d >= 0; --d) {
      key[d] = min(key[d], d > 0 ? max(key[max(d - 1, 0)], low) : low);
      if (d > 0) key[d] = min(key[d], d > 1 ? max(key[max(d - 2, 0)], high) : high);
    }
  }
};

// The power of two that brings the centres under 2^11, which leaves rows room to lie farther out.
__device__ inline float scale_for(const float* greatest) {
  int exponent;
  frexpf(*greatest, &exponent);
  return ldexpf(1, max(-50, min(11 - exponent, 50)));
}

// Gives each point a floor, such that floor(x) + floor(c) - 2 x·c, with the tensor cores' product,
// is at most the d2 of `distances`. If rounding moves them by e and f, it moves 2 x·c by at most
// 2 (|e||c| + |x||f| + |e||f|), and 2 |e||c| <= |e|² / BALANCE + BALANCE |c|². Those errors are
// measured, so the bound holds for values that overflow or vanish too. SUMMING covers the float32
// sums: the tensor cores', which truncate, the norms', and that of `distances` itself.
extern "C" __global__ void round_points(const Piece* __restrict__ points, index_t n_points,
                                        const int* __restrict__ listed,
                                        const float* __restrict__ greatest, index_t are_rows,
                                        uint4* __restrict__ halves, float* __restrict__ floors,
                                        index_t stride) {
  constexpr float BALANCE = 0x1p-12f, SUMMING = 3 * (COLUMNS + 16) * 0x1p-23f;
  const float scale = scale_for(greatest), unit2 = 1 / (scale * scale);
  round_band(points, n_points, scale, are_rows, halves, [=](index_t point, Norms norms) {
    const float least = (1 - BALANCE - SUMMING) * norms.exact - 1.01f / BALANCE * norms.error;
    const float floor = (least - 0x1p-120f) * unit2 - 0x1p-120f;
    floors[point * stride] = floor < 0x1p120f ? floor : -__int_as_float(INFINITE_BITS);
  }, listed);
}

// The tiles of centres that a tile of rows meets in one set. `starts` has the first tile of each
// cell and set. Without `cells`, which has each tile of rows' cell, there is only one.
struct Met {
  int first, tiles, split_tiles;

  __device__ Met(const int* starts, const int* cells, index_t row_tile, int sets, int set, int splits) {
    const int* own = starts + (cells ? cells[row_tile] : 0) * sets + set;
    first = own[0], tiles = own[1] - first, split_tiles = (tiles + splits - 1) / splits;
  }
};

// A block owns one tile of rows and one split of one set. keys is (rows, sets, splits, STREAMS).
// The centres' padding has NaN terms, and so the greatest keys.
extern "C" __global__ void __launch_bounds__(TILE, 2)
    shortlist(const uint4* __restrict__ rows, const float* __restrict__ row_floors,
              const uint4* __restrict__ centers, const Terms* __restrict__ terms,
              const float* __restrict__ greatest, const int* __restrict__ starts,
              const int* __restrict__ cells, index_t sets, index_t splits, Keys* __restrict__ keys) {
  const int parts = sets * splits, part = blockIdx.x % parts;
  const index_t row_tile = blockIdx.x / parts;
  const Met met(starts, cells, row_tile, sets, part / (int)splits, splits);
  const int skipped = min(part % (int)splits * met.split_tiles, met.tiles);
  const index_t first_tile = met.first + skipped;
  const float scale = scale_for(greatest), unit2 = 1 / (scale * scale);
  float floor[OWN];
  Keys kept[OWN];
#pragma unroll
  for (int i = 0; i < OWN; ++i) {
    floor[i] = row_floors[row_tile * TILE + own_place(i)];
#pragma unroll
    for (int d = 0; d < DEPTH; ++d) kept[i].key[d] = NO_KEY;
  }
  sweep(rows + row_tile * CHUNKS * CHUNK, centers + first_tile * CHUNKS * CHUNK,
        terms + first_tile * TILE, min(met.split_tiles, met.tiles - skipped), [](Terms) { return 0.f; },
        [&](int tile, Sums& sums, const Terms* tile_terms) {
#pragma unroll
          for (int j = 0; j < OTHER; j += 2) {
            const Terms pair[2] = {tile_terms[other_place(j)], tile_terms[other_place(j + 1)]};
#pragma unroll
            for (int i = 0; i < OWN; ++i) {
              const auto key = [&](int e) {
                const float d2 = fmaf(sums(i, j + e), unit2, floor[i] + pair[e].floor);
                const int bits = __float_as_int(fmaf(pair[e].rate, d2, pair[e].excess));
                int both;  // (bits & ~NAME_MASK) | name, in one instruction
                asm("lop3.b32 %0, %1, %2, %3, 0xea;"
                    : "=r"(both)
                    : "r"(bits), "n"(~NAME_MASK), "r"(tile * OTHER + j + e));
                return both;
              };
              kept[i].insert(key(0), key(1));
            }
          }
        });
  const int stream = threadIdx.x / WARP / 2 * 4 + threadIdx.x % 4;
#pragma unroll
  for (int i = 0; i < OWN; ++i)
    keys[((row_tile * TILE + own_place(i)) * parts + part) * STREAMS + stream] = kept[i];
}

template <class Value>
__device__ inline Value least_of_streams(Value value) {
#pragma unroll
  for (int gap = 1; gap < STREAMS; gap *= 2) value = min(value, __shfl_xor_sync(EVERYONE, value, gap));
  return value;
}

// STREAMS neighbouring threads own one row and set. They take its keys in ascending order, a few
// at a time, and each scores one, until the next could take no place that is wanted: the first
// `sure`, and those of the first `places` whose nll is not negligible.
// The rows are n_rows from `first_row` on, or else so many that `order` lists. Each place in the
// tiles of centres holds the centre of that number, or else the one that is `listed` there.
// centers is (sets, set_size) points. Doubtful rows go to doubtful, which is (sets, capacity).
extern "C" __global__ void __launch_bounds__(128)
    settle(const Piece* __restrict__ rows, index_t first_row, index_t n_rows,
           const int* __restrict__ order, const Piece* __restrict__ centers,
           const Terms* __restrict__ terms, index_t set_size, const int* __restrict__ listed,
           const int* __restrict__ starts, const int* __restrict__ cells, index_t sets,
           index_t splits, const Keys* __restrict__ keys, float least_offset, index_t sure,
           index_t places, float noise_nll, int* __restrict__ names, float* __restrict__ nlls,
           index_t capacity, int* __restrict__ doubts, int* __restrict__ doubtful) {
  const unsigned list = min(thread_index() / STREAMS, n_rows * sets - 1), turn = list / (unsigned)sets;
  const int stream = threadIdx.x % STREAMS, set = list % (unsigned)sets;
  const index_t row = order ? order[turn] : first_row + turn;
  const Met met(starts, cells, turn / TILE, sets, set, splits);
  keys += list * splits * STREAMS + stream;
  centers += set * set_size * PIECES, terms += set * set_size;

  Places best;
  const auto matters = [&](int key) {
    const float excess = __int_as_float(max(key, 0) & ~NAME_MASK);
    const float bound = __fmaf_rd(excess, 1 - 0x1p-22f, least_offset);
    const float negligible = __fadd_ru(fminf(best.nll[0], noise_nll), NEGLIGIBLE);
    return row >= 0 && key < INFINITE_BITS &&
           bound <= fmaxf(best.at(sure - 1), fminf(best.at(places - 1), negligible));
  };
  int dropped = NO_KEY;
  for (int split = 0; split < splits; ++split)
    dropped = min(dropped, keys[split * STREAMS].key[DEPTH - 1]);
  dropped = least_of_streams(dropped);

  // A key's split and stream follow it, so that no two are equal.
  const auto least_after = [&](index_t taken) {
    index_t least = (index_t)NO_KEY << 32;
    for (int split = 0; split < splits; ++split) {
      const Keys mine = keys[split * STREAMS];
#pragma unroll
      for (int d = 0; d < DEPTH - 1; ++d) {
        const index_t entry = mine.key[d] * (1ll << 32) + (split * STREAMS + stream);
        if (entry > taken) least = min(least, entry);
      }
    }
    return least;
  };
  index_t my_next = least_after(-0x7fffffffffffffff - 1), next = least_of_streams(my_next);
  for (int most = sure;; most = places) {
    int name = -1, taken = 0;
    for (; taken < most; ++taken) {
      const int key = next >> 32, source = next;
      const bool takes = key < dropped && matters(key);
      if (!__any_sync(EVERYONE, takes)) break;
      if (takes && stream == taken) {
        const int number = key & NAME_MASK, thread = source % STREAMS / 4 * 2 * WARP + source % 4;
        const int place = (met.first + source / STREAMS * met.split_tiles + number / OTHER) * TILE +
                          other_place(number % OTHER, thread);
        name = (listed ? listed[place] : place) - set * set_size;
      }
      if (takes && my_next == next) my_next = least_after(next);
      next = least_of_streams(my_next);
    }
    if (!taken) break;
    float nll = EMPTY;
    if (name >= 0) {
      float d2[1][1];
      distances<1, 1, 8>(rows + row * PIECES, 0, 1, centers + (index_t)name * PIECES, d2);
      nll = terms[name].nll(d2[0][0]);
    }
    for (int i = 0; i < taken; ++i)
      best.insert<false>(__shfl_sync(EVERYONE, nll, i, STREAMS), __shfl_sync(EVERYONE, name, i, STREAMS));
  }

  if (stream || thread_index() / STREAMS != list || row < 0) return;
  best.store(names, nlls, row * sets + set);
  if (matters(dropped)) doubtful[set * capacity + atomicAdd(doubts + set, 1)] = row;
}
