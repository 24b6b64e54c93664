// Ranks one set of centres for each row in float32, on any card. The rows are all up to `count`, or
// else those that are `listed`. Their results go to list row * sets + set.

#include "places.cuh"

constexpr int OWN = 2;
constexpr int TILE = 32;

// A thread owns two rows, and walks over one split of the centres, which end in NaN padding.
// With several splits, the results are partial, and go to list split * count + i.
extern "C" __global__ void __launch_bounds__(128, 3)
    rank(const Piece* __restrict__ rows, const Piece* __restrict__ centers,
         const Terms* __restrict__ terms, index_t n_centers, index_t split_length,
         const int* __restrict__ listed, index_t count, index_t splits, index_t sets, index_t set,
         int* __restrict__ names, float* __restrict__ nlls) {
  const index_t groups = (count + OWN * WARP - 1) / (OWN * WARP), warp = thread_index() / WARP;
  const index_t split = warp / groups, first = warp % groups * OWN * WARP + threadIdx.x % WARP;
  if (split >= splits || first >= count) return;
  int row[OWN];
#pragma unroll
  for (int i = 0; i < OWN; ++i) {
    row[i] = min(first + i * WARP, count - 1);
    if (listed) row[i] = listed[row[i]];
  }

  Places best[OWN];
  const int end = min((split + 1) * split_length, n_centers);
#pragma unroll 1
  for (int k = split * split_length; k < end; k += TILE) {
    float d2[OWN][TILE];
    distances(rows + (index_t)row[0] * PIECES, (index_t)(row[1] - row[0]) * PIECES, 1,
              centers + (index_t)k * PIECES, d2);
#pragma unroll
    for (int j = 0; j < TILE; ++j) {
      const Terms term = terms[k + j];
#pragma unroll
      for (int i = 0; i < OWN; ++i) best[i].insert<true>(term.nll(d2[i][j]), k + j);
    }
  }
#pragma unroll
  for (int i = 0; i < OWN; ++i)
    if (first + i * WARP < count)
      best[i].store(names, nlls, splits > 1 ? split * count + first + i * WARP : row[i] * sets + set);
}

// A thread per row joins its partial results.
extern "C" __global__ void join_splits(const int* __restrict__ partial_names,
                                       const float* __restrict__ partial_nlls,
                                       const int* __restrict__ listed, index_t count, index_t splits,
                                       index_t sets, index_t set, int* __restrict__ names,
                                       float* __restrict__ nlls) {
  const index_t i = thread_index();
  if (i >= count) return;
  Places best;
#pragma unroll 2
  for (index_t split = 0; split < splits; ++split) {
    const Places part(partial_names, partial_nlls, split * count + i);
#pragma unroll
    for (int place = 0; place < PLACES; ++place) best.insert<true>(part.nll[place], part.name[place]);
  }
  best.store(names, nlls, (listed ? listed[i] : i) * sets + set);
}
