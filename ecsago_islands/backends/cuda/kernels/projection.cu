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

// A warp per row adds its outer product to steps, which is (copies, n_centers, width + 1, width + 1),
// in each component's unit length.
extern "C" __global__ void add_scatter(const int* __restrict__ owner,
                                       const float* __restrict__ coordinates, index_t n_rows,
                                       index_t width, const float* __restrict__ lengths,
                                       index_t n_centers, index_t copies,
                                       counter_t* __restrict__ steps) {
  const index_t row = thread_index() / WARP;
  if (row >= n_rows || owner[row] < 0) return;
  const int side = width + 1;
  const double inverse = 1 / lengths[owner[row]];
  const auto z = [=](int a) { return a < width ? coordinates[row * width + a] * inverse : 1; };
  steps += (blockIdx.x % (int)copies * n_centers + owner[row]) * side * side;
  for (int entry = threadIdx.x % WARP; entry < side * side; entry += WARP)
    atomicAdd(steps + entry, __double2ll_rn(STEPS * z(entry / side) * z(entry % side)));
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
