// Weighs each row's nearest anchors in each set.
// nearest and weights are (rows, width), with NEAREST_ANCHORS places for each set.

#include "places.cuh"

static_assert(PLACES == NEAREST_ANCHORS, "ranking.py's lists are used as they are");

// A thread per row, set and wanted place copies that, and numbers its anchor among all.
extern "C" __global__ void first_places(index_t size, const int* __restrict__ names,
                                        const float* __restrict__ nlls, const int* __restrict__ starts,
                                        index_t sets, index_t places, int* __restrict__ nearest,
                                        float* __restrict__ d2) {
  const index_t i = thread_index(), list = i / places, place = list * PLACES + i % places;
  if (i < size) nearest[i] = starts[list % sets] + names[place], d2[i] = nlls[place];
}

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

// A thread per row and set turns that set's d2 into weights, in place, and keeps the first.
extern "C" __global__ void to_weights(index_t lists, float* __restrict__ values,
                                      float* __restrict__ first_d2) {
  if (thread_index() >= lists) return;
  float* d2 = values + thread_index() * PLACES;
  first_d2[thread_index()] = d2[0];
  double farthest = 0, total = 0;
  for (int place = 0; place < PLACES; ++place) farthest = fmax(farthest, (double)d2[place]);
  for (int place = 0; place < PLACES; ++place) total += farthest - d2[place];
  for (int place = 0; place < PLACES; ++place)
    d2[place] = total ? (farthest - d2[place]) / total : 1.0 / PLACES;
}
