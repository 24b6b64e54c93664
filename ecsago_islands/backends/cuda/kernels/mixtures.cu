// The E-step: ranks each row's components by negative log-density (nll), gives the likeliest their
// responsibilities, and then sums each component's rows by those.

constexpr int OWN = 2;
constexpr int TILE = 32;
constexpr int WIDTH = COLUMNS + 2;
constexpr float EMPTY = 3e38f;  // the nll of a place that no component fills

struct alignas(16) Ranking {
  int component[TOP_K];
  float resp[TOP_K];
  float d2[TOP_K];
  float noise;  // the noise's responsibility
  int filled;   // places that hold a component
  float least;  // the likeliest component's nll
  int unused;

  __device__ int owner() const { return noise > 0.5f ? ~component[0] : component[0]; }
};

// A thread owns two rows and walks over all components, which end in NaN padding. The rows are
// padded too, so only the writes are guarded. terms holds each component's offset and rate.
// With `falloff`, only the likeliest component gets a weight, of exp(falloff * d2).
extern "C" __global__ void __launch_bounds__(128, 3)
    rank(const Piece* __restrict__ rows, index_t n_rows, const Piece* __restrict__ centers,
         const float2* __restrict__ terms, index_t n_centers, float noise_nll,
         const float* __restrict__ falloff, Ranking* __restrict__ rankings) {
  const index_t first = thread_index() / WARP * OWN * WARP + threadIdx.x % WARP;
  if (first >= n_rows) return;

  int component[OWN][TOP_K] = {};
  float nll[OWN][TOP_K];
#pragma unroll
  for (int i = 0; i < OWN; ++i)
#pragma unroll
    for (int place = 0; place < TOP_K; ++place) nll[i][place] = EMPTY;

#pragma unroll 1
  for (int k = 0; k < n_centers; k += TILE) {
    float d2[OWN][TILE];
    distances(rows + first * PIECES, (index_t)WARP * PIECES, 1, centers + (index_t)k * PIECES, d2);
#pragma unroll
    for (int j = 0; j < TILE; ++j) {
      const float2 term = terms[k + j];
#pragma unroll
      for (int i = 0; i < OWN; ++i)
        insert_sorted(fmaf(term.y, d2[i][j], term.x), k + j, nll[i], component[i]);
    }
  }

#pragma unroll
  for (int i = 0; i < OWN; ++i) {
    const float least = fminf(nll[i][0], noise_nll);
    const auto weight = [=](float c) { return c - least < (float)NEGLIGIBLE ? expf(least - c) : 0; };
    Ranking out = {};
    float total = out.noise = weight(noise_nll);
#pragma unroll
    for (int place = 0; place < TOP_K; ++place) {
      const float2 term = terms[component[i][place]];
      out.component[place] = component[i][place];
      out.d2[place] = fminf((nll[i][place] - term.x) / term.y, EMPTY);
      out.filled += nll[i][place] < EMPTY;
      total += out.resp[place] = weight(nll[i][place]);
    }
    out.noise /= total;
    out.least = nll[i][0];
#pragma unroll
    for (int place = 0; place < TOP_K; ++place)
      out.resp[place] = falloff ? 0 : out.resp[place] / total;
    if (falloff) out.resp[0] = expf(falloff[out.component[0]] * out.d2[0]);
    if (first + i * WARP < n_rows) rankings[first + i * WARP] = out;
  }
}

// A thread per row. With `cluster`, the value is the responsibility of the owner's cluster.
// Without, it is the owner's nll.
extern "C" __global__ void write_owners(const Ranking* __restrict__ rankings, index_t n_rows,
                                        const int* __restrict__ cluster, int* __restrict__ owner,
                                        float* __restrict__ value) {
  const index_t row = thread_index();
  if (row >= n_rows) return;
  const Ranking r = rankings[row];
  float total = 0;
#pragma unroll
  for (int place = 0; place < TOP_K; ++place)
    if (cluster && cluster[r.component[place]] == cluster[r.component[0]]) total += r.resp[place];
  owner[row] = r.owner();
  value[row] = cluster ? fminf(total, 1) : r.least;
}

// A thread per row. counts is (copies, 2 * n_centers), by owner from -n_centers up.
extern "C" __global__ void count_owners(const Ranking* __restrict__ rankings, index_t n_rows,
                                        index_t n_centers, index_t copies,
                                        counter_t* __restrict__ counts) {
  if (thread_index() >= n_rows) return;
  const index_t copy = blockIdx.x % copies;
  atomicAdd(counts + (2 * copy + 1) * n_centers + rankings[thread_index()].owner(), 1);
}

// Slab s is rows s, s + slabs, ... A thread owns one column of one slab of partial, which is
// (slabs, n_centers + 1, WIDTH) with the noise last. Nobody else touches those addresses, so
// the atomics land in program order; they only spare the wait for a load.
extern "C" __global__ void add_moments(const float* __restrict__ rows, index_t n_rows,
                                       const Ranking* __restrict__ rankings, index_t n_centers,
                                       index_t slabs, double* __restrict__ partial) {
  constexpr int AHEAD = 4;  // rows whose loads are in flight together
  const index_t slab = thread_index() / WIDTH;
  const int column = thread_index() % WIDTH;
  if (slab >= slabs) return;
  double* mine = partial + slab * (n_centers + 1) * WIDTH + column;
  double noise = 0;
  for (index_t base = slab; base < n_rows; base += AHEAD * slabs) {
    Ranking r[AHEAD];
    float x[AHEAD];
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) {
      const index_t row = min(base + i * slabs, n_rows - 1);
      r[i] = rankings[row];
      x[i] = column < COLUMNS ? rows[row * COLUMNS + column] : 1;
    }
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) {
      if (base + i * slabs >= n_rows) break;
#pragma unroll
      for (int place = 0; place < TOP_K; ++place)
        if (r[i].resp[place] > 0) {
          const double value = column <= COLUMNS ? x[i] : r[i].d2[place];
          atomicAdd(mine + (index_t)r[i].component[place] * WIDTH, value * r[i].resp[place]);
        }
      noise += r[i].noise;
    }
  }
  mine[n_centers * WIDTH] += noise;
}

// A thread per row. table is (n_centers + 1, n_centers + 1, 2): rows, and entropy in fixed point.
extern "C" __global__ void add_overlaps(const Ranking* __restrict__ rankings, index_t n_rows,
                                        index_t n_centers, counter_t* __restrict__ table) {
  if (thread_index() >= n_rows) return;
  const Ranking r = rankings[thread_index()];
  const auto cell = [=](index_t a, index_t b) {
    return table + 2 * (min(a, b) * (n_centers + 1) + max(a, b));
  };
  if (r.filled > 1 && r.noise <= 0.5f) atomicAdd(cell(r.component[0], r.component[1]), 1);
#pragma unroll
  for (int p = 0; p < TOP_K; ++p)
#pragma unroll
    for (int q = p + 1; q <= TOP_K; ++q) {
      const index_t other = q < TOP_K ? r.component[q % TOP_K] : n_centers;
      const float a = r.resp[p], b = q < TOP_K ? r.resp[q % TOP_K] : r.noise;
      if (a > 0 && b > 0 && other != r.component[p]) {
        const float entropy = a * log1pf(b / a) + b * log1pf(a / b);
        atomicAdd(cell(r.component[p], other) + 1, __float2ull_rn(entropy * (float)FIXED_POINT));
      }
    }
}

// Lists the table's cells that are in use, in any order, as (cell, rows, entropy).
extern "C" __global__ void list_overlaps(const counter_t* __restrict__ table, index_t cells,
                                         counter_t* __restrict__ length, counter_t* __restrict__ list) {
  const index_t cell = thread_index();
  if (cell >= cells || !(table[2 * cell] | table[2 * cell + 1])) return;
  counter_t* entry = list + 3 * atomicAdd(length, 1);
  entry[0] = cell;
  entry[1] = table[2 * cell];
  entry[2] = table[2 * cell + 1];
}
