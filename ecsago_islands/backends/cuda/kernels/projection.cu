// The passes over projected rows. Rows whose owner is negative take no part.

// A thread per row and direction: the row's coordinate about its owner's centre.
extern "C" __global__ void project(const float* __restrict__ rows, index_t n_rows,
                                   const int* __restrict__ owner, const float* __restrict__ centers,
                                   const float* __restrict__ directions, index_t width,
                                   float* __restrict__ coordinates) {
  const index_t row = thread_index() / width, direction = thread_index() % width;
  if (row >= n_rows) return;
  const float* center = centers + (index_t)max(owner[row], 0) * COLUMNS;
  float sum = 0;
  for (int column = 0; column < COLUMNS; ++column)
    sum += (rows[row * COLUMNS + column] - center[column]) * directions[column * width + direction];
  coordinates[thread_index()] = sum;
}

// Slab s is rows s, s + slabs, ... A thread owns one matrix entry of one slab of partial, which is
// (slabs, n_centers, width + 1, width + 1), so its atomics land in program order.
extern "C" __global__ void add_scatter(const int* __restrict__ owner,
                                       const float* __restrict__ coordinates, index_t n_rows,
                                       index_t width, index_t n_centers, index_t slabs,
                                       double* __restrict__ partial) {
  const index_t entries = (width + 1) * (width + 1);
  const index_t slab = thread_index() / entries, entry = thread_index() % entries;
  if (slab >= slabs) return;
  const index_t a = entry / (width + 1), b = entry % (width + 1);
  double* mine = partial + slab * n_centers * entries + entry;
#pragma unroll 8
  for (index_t row = slab; row < n_rows; row += slabs) {
    const double x = a < width ? coordinates[row * width + a] : 1;
    const double y = b < width ? coordinates[row * width + b] : 1;
    const int k = owner[row];
    atomicAdd(mine + max(k, 0) * entries, k < 0 ? 0 : x * y);
  }
}

// A thread per row, which visits each histogram that its owner takes part in.
extern "C" __global__ void add_histograms(
    const int* __restrict__ owner, const float* __restrict__ coordinates, index_t n_rows,
    index_t width, const float* __restrict__ axes, const index_t* __restrict__ starts,
    const index_t* __restrict__ histogram, const float* __restrict__ offset,
    counter_t* __restrict__ counts) {
  const index_t row = thread_index();
  if (row >= n_rows || owner[row] < 0) return;
  for (index_t entry = starts[owner[row]]; entry < starts[owner[row] + 1]; ++entry) {
    const index_t h = histogram[entry];
    float place = offset[entry];
    for (int a = 0; a < width; ++a) place += coordinates[row * width + a] * axes[h * width + a];
    if (place >= 0 && place < AXIS_BINS) atomicAdd(counts + h * AXIS_BINS + (int)place, 1);
  }
}
