// The baseline: the four float64 kernels of the thesis's section 3.2, written from its text.
// Distances and weights are stored as (centres, rows) matrices. All centres go in one launch.

typedef long long index_t;
constexpr int BLOCK = 256;

// One block per centre, with its genome in shared memory.
extern "C" __global__ void distances(const double* rows, const double* centers, index_t n_rows,
                                     index_t columns, double* d2) {
  extern __shared__ double genome[];
  for (int c = threadIdx.x; c < columns; c += BLOCK) genome[c] = centers[blockIdx.x * columns + c];
  __syncthreads();
  for (index_t row = threadIdx.x; row < n_rows; row += BLOCK) {
    double sum = 0;
    for (int c = 0; c < columns; ++c) {
      const double gap = rows[row * columns + c] - genome[c];
      sum += gap * gap;
    }
    d2[blockIdx.x * n_rows + row] = sum;
  }
}

// One thread per pair, in a grid-stride loop.
extern "C" __global__ void weights(const double* d2, const double* sigma2, index_t n_rows,
                                   index_t pairs, double threshold, double* weight) {
  const index_t stride = (index_t)gridDim.x * BLOCK;
  for (index_t i = (index_t)blockIdx.x * BLOCK + threadIdx.x; i < pairs; i += stride)
    weight[i] = exp(-d2[i] / (2 * sigma2[i / n_rows])) > threshold;
}

struct Kahan {
  double sum, lost;
  __device__ void add(double value) {
    const double corrected = value - lost, next = sum + corrected;
    lost = (next - sum) - corrected;
    sum = next;
  }
};

// One block per centre: compensated sums per thread, then a tree in shared memory.
extern "C" __global__ void reduce(const double* d2, const double* weight, index_t n_rows,
                                  double* count, double* total) {
  __shared__ Kahan counts[BLOCK], totals[BLOCK];
  Kahan my_count{}, my_total{};
  for (index_t row = threadIdx.x; row < n_rows; row += BLOCK) {
    const index_t i = blockIdx.x * n_rows + row;
    my_count.add(weight[i]);
    my_total.add(weight[i] * d2[i]);
  }
  counts[threadIdx.x] = my_count;
  totals[threadIdx.x] = my_total;
  for (int half = BLOCK / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) {
      counts[threadIdx.x].add(counts[threadIdx.x + half].sum);
      totals[threadIdx.x].add(totals[threadIdx.x + half].sum);
    }
  }
  if (threadIdx.x == 0) {
    count[blockIdx.x] = counts[0].sum;
    total[blockIdx.x] = totals[0].sum;
  }
}

// One thread per centre.
extern "C" __global__ void update(const double* count, const double* total, index_t n_centers,
                                  double least, double most, double* sigma2, double* fitness) {
  const index_t i = (index_t)blockIdx.x * BLOCK + threadIdx.x;
  if (i >= n_centers) return;
  sigma2[i] = fmin(fmax(total[i] / fmax(count[i], 1.0), least), most);
  fitness[i] = count[i] / sigma2[i];
}
