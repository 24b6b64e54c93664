// Sorts rows by cell, and ranks the anchors that a cell lists, in float32.

#include "places.cuh"

// A thread per row takes a turn in its cell. cell is (rows, PLACES), of which the first counts.
extern "C" __global__ void count_cells(const int* __restrict__ cell, index_t n_rows,
                                       int* __restrict__ counts, int* __restrict__ turn) {
  const index_t row = thread_index();
  if (row < n_rows) turn[row] = atomicAdd(counts + cell[row * PLACES], 1);
}

// The order within a cell is chance, and no result depends on it.
extern "C" __global__ void order_rows(const int* __restrict__ cell, index_t n_rows,
                                      const int* __restrict__ starts, const int* __restrict__ turn,
                                      int* __restrict__ order) {
  const index_t row = thread_index();
  if (row < n_rows) order[starts[cell[row * PLACES]] + turn[row]] = row;
}

// A thread owns one of the `chosen` rows, or -1, and walks over its cell's list of one set.
// Neighbouring threads mostly share a cell, and so read each centre at once.
// centers is (sets, set_size) points, and `listed` has places in that.
extern "C" __global__ void rank_listed(const Piece* __restrict__ rows, const int* __restrict__ chosen,
                                       index_t count, const int* __restrict__ cell,
                                       const int* __restrict__ bounds, const int* __restrict__ listed,
                                       const Piece* __restrict__ centers, index_t set_size,
                                       index_t sets, index_t set, int* __restrict__ names,
                                       float* __restrict__ nlls) {
  const index_t row = thread_index() < count ? chosen[thread_index()] : -1;
  if (row < 0) return;
  constexpr bool IN_REGISTERS = COLUMNS <= 32;
  Piece held[IN_REGISTERS ? PIECES : 1];
#pragma unroll
  for (int p = 0; p < (IN_REGISTERS ? PIECES : 1); ++p) held[p] = rows[row * PIECES + p];

  Places best;
  bounds += cell[row * PLACES] * (sets + 1) + set;
#pragma unroll 2
  for (int place = bounds[0], end = bounds[1]; place < end; ++place) {
    const index_t center = listed[place];
    float d2[1][1];
    distances<1, 1, IN_REGISTERS ? PIECES : 8>(IN_REGISTERS ? held : rows + row * PIECES, 0, 1,
                                               centers + center * PIECES, d2);
    best.insert<true>(d2[0][0], center - set * set_size);
  }
  best.store(names, nlls, row * sets + set);
}
