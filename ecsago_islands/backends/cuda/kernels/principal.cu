// Rows onto principal axes, as in cpu/principal.py. A thread per row and axis adds the row's terms
// in order, so no result depends on the rest of the block. axes is (columns, width).

extern "C" __global__ void project_dense(const double* __restrict__ rows, index_t n_rows,
                                         index_t columns, const double* __restrict__ mean,
                                         const double* __restrict__ factor,
                                         const float* __restrict__ axes, index_t width,
                                         double* __restrict__ out) {
  const index_t row = thread_index() / width, axis = thread_index() % width;
  if (row >= n_rows) return;
  double sum = 0;
  for (index_t column = 0; column < columns; ++column)
    sum += (rows[row * columns + column] - mean[column]) * factor[column] * axes[column * width + axis];
  out[thread_index()] = sum;
}

// For CSR. `zero` is where a row of zeros falls.
extern "C" __global__ void project_sparse(const double* __restrict__ data,
                                          const index_t* __restrict__ indices,
                                          const index_t* __restrict__ indptr, index_t n_rows,
                                          const double* __restrict__ zero,
                                          const double* __restrict__ factor,
                                          const float* __restrict__ axes, index_t width,
                                          double* __restrict__ out) {
  const index_t row = thread_index() / width, axis = thread_index() % width;
  if (row >= n_rows) return;
  double sum = zero[axis];
  for (index_t entry = indptr[row]; entry < indptr[row + 1]; ++entry)
    sum += data[entry] * factor[indices[entry]] * axes[indices[entry] * width + axis];
  out[thread_index()] = sum;
}
