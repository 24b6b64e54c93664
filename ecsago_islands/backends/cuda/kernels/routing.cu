// Sorts rows by cell, and ranks the anchors that a cell lists, in float32.

#include "places.cuh"

// A thread per slot of the tiles spreads each list evenly over its own, so that all streams share it.
// `list` is each tile's, `starts` each list's first tile, and `bounds` is (cells, sets + 1).
extern "C" __global__ void fill_tiles(index_t slots, index_t tile, const int* __restrict__ list,
                                      const int* __restrict__ starts, const int* __restrict__ bounds,
                                      index_t sets, const int* __restrict__ listed,
                                      int* __restrict__ tiled, float4* __restrict__ terms) {
  if (thread_index() >= slots) return;
  const int own = list[thread_index() / tile];
  bounds += own + own / sets;
  const index_t slot = thread_index() - starts[own] * tile, size = bounds[1] - bounds[0];
  const index_t room = (starts[own + 1] - starts[own]) * tile, turn = (slot * size + room - 1) / room;
  const bool taken = turn < size && turn * room / size == slot;
  tiled[thread_index()] = taken ? listed[bounds[0] + turn] : -1;
  terms[thread_index()] = make_float4(0, taken ? 1 : __int_as_float(0x7fc00000), 0, 0);
}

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

// So many `lanes` own one of the `chosen` rows, or -1, and walk over its cell's list of one set.
// Sorted rows take one lane each, so that a warp reads each centre at once. A few take a whole warp.
// centers is (sets, set_size) points, and `listed` has places in that.
extern "C" __global__ void rank_listed(const Piece* __restrict__ rows, const int* __restrict__ chosen,
                                       index_t count, index_t lanes, const int* __restrict__ cell,
                                       const int* __restrict__ bounds, const int* __restrict__ listed,
                                       const Piece* __restrict__ centers, index_t set_size,
                                       index_t sets, index_t set, int* __restrict__ names,
                                       float* __restrict__ nlls) {
  const index_t row = thread_index() < count * lanes ? chosen[thread_index() / lanes] : -1;
  const int lane = threadIdx.x % (int)lanes;
  if (row < 0) return;
  constexpr bool IN_REGISTERS = COLUMNS <= 32;
  Piece held[IN_REGISTERS ? PIECES : 1];
#pragma unroll
  for (int p = 0; p < (IN_REGISTERS ? PIECES : 1); ++p) held[p] = rows[row * PIECES + p];

  Places best;
  bounds += cell[row * PLACES] * (sets + 1) + set;
#pragma unroll 2
  for (int place = bounds[0] + lane, end = bounds[1]; place < end; place += lanes) {
    const index_t center = listed[place];
    float d2[1][1];
    distances<1, 1, IN_REGISTERS ? PIECES : 8>(IN_REGISTERS ? held : rows + row * PIECES, 0, 1,
                                               centers + center * PIECES, d2);
    best.insert<true>(d2[0][0], center - set * set_size);
  }
  for (int gap = 1; gap < lanes; gap *= 2) {
    const Places own = best;
#pragma unroll
    for (int place = 0; place < PLACES; ++place)
      best.insert<false>(__shfl_xor_sync(EVERYONE, own.nll[place], gap),
                         __shfl_xor_sync(EVERYONE, own.name[place], gap));
  }
  if (!lane) best.store(names, nlls, row * sets + set);
}
