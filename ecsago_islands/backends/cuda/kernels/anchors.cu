// Weighs each row's nearest anchors in each set, and lets them vote.
// nearest and weights are (rows, width), with NEAREST_ANCHORS places for each set.

#include "places.cuh"

static_assert(PLACES == NEAREST_ANCHORS, "ranking.py's lists are used as they are");

// A thread per row and place measures d2 again, in float64. centers is (sets, set_size) points.
// An anchor's number in its set becomes its number among all.
extern "C" __global__ void exact_distances(const Piece* __restrict__ rows, index_t n_rows,
                                           const Piece* __restrict__ centers, index_t set_size,
                                           const int* __restrict__ starts, index_t width,
                                           int* __restrict__ nearest, float* __restrict__ d2) {
  const index_t row = thread_index() / width, set = thread_index() % width / PLACES;
  if (row >= n_rows) return;
  const Piece* center = centers + (set * set_size + nearest[thread_index()]) * PIECES;
  nearest[thread_index()] += starts[set];
  double total = 0;
#pragma unroll 4
  for (int p = 0; p < PIECES; ++p) {
    const Piece x = rows[row * PIECES + p], c = center[p];
#pragma unroll
    for (int k = 0; k < PIECE; ++k) {
      const double gap = (double)x.x[k] - c.x[k];
      total += gap * gap;
    }
  }
  d2[thread_index()] = total;
}

// A thread per row and set turns that set's d2 into weights, in place.
extern "C" __global__ void to_weights(index_t lists, float* __restrict__ values) {
  if (thread_index() >= lists) return;
  float* d2 = values + thread_index() * PLACES;
  double farthest = 0, total = 0;
  for (int place = 0; place < PLACES; ++place) farthest = fmax(farthest, (double)d2[place]);
  for (int place = 0; place < PLACES; ++place) total += farthest - d2[place];
  for (int place = 0; place < PLACES; ++place)
    d2[place] = total ? (farthest - d2[place]) / total : 1.0 / PLACES;
}

// A thread per row. For each of its anchors it sums the weight of that anchor's cluster.
extern "C" __global__ void vote(const int* __restrict__ nearest, const float* __restrict__ weights,
                                index_t n_rows, index_t width, const int* __restrict__ cluster,
                                const float* __restrict__ depth, int* __restrict__ labels,
                                float* __restrict__ membership) {
  const index_t row = thread_index();
  if (row >= n_rows) return;
  nearest += row * width, weights += row * width;
  double most = -1;
  int winner = 0;
  for (int place = 0; place < width; ++place) {
    const int anchor = nearest[place], own = cluster[anchor];
    if (!weights[place]) continue;
    double total = most;
    if (most < 0 || own != cluster[winner]) {
      total = 0;
      for (int other = 0; other < width; ++other)
        if (cluster[nearest[other]] == own) total += weights[other];
    }
    if (total > most || (total == most && anchor < winner)) most = total, winner = anchor;
  }
  float held = 0;
  for (int place = 0; place < width; ++place)
    if (cluster[nearest[place]] == cluster[winner]) held += weights[place] * depth[nearest[place]];
  labels[row] = cluster[winner];
  membership[row] = fminf(held / (width / PLACES), 1);
}
