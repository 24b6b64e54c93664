// Shares each row among its cheapest prototypes, then sums what each prototype was given.

constexpr int OWN = 2;
constexpr int TILE = 32;
constexpr int WIDTH = COLUMNS + 2;
constexpr float EMPTY = 3e38f;  // the cost of a place that no prototype fills

struct alignas(16) Ranking {
  int who[TOP];
  float share[TOP];
  float d2[TOP];
  float stray;  // the background's share
  int filled;   // places that hold a prototype
  float least;  // the cheapest prototype's cost
  int unused;

  __device__ int owner() const { return stray > 0.5f ? ~who[0] : who[0]; }
};

// A thread owns two rows and walks over all prototypes, which end in NaN padding. The rows are
// padded too, so only the writes are guarded. terms holds each prototype's offset and rate.
// With `falloff`, only the cheapest prototype gets a share, of exp(falloff * d2).
extern "C" __global__ void __launch_bounds__(128, 3)
    rank(const Piece* __restrict__ rows, index_t n_rows, const Piece* __restrict__ centers,
         const float2* __restrict__ terms, index_t n_centers, float background,
         const float* __restrict__ falloff, Ranking* __restrict__ rankings) {
  const index_t first = thread_index() / WARP * OWN * WARP + threadIdx.x % WARP;
  if (first >= n_rows) return;

  int who[OWN][TOP] = {};
  float cost[OWN][TOP];
#pragma unroll
  for (int i = 0; i < OWN; ++i)
#pragma unroll
    for (int place = 0; place < TOP; ++place) cost[i][place] = EMPTY;

#pragma unroll 1
  for (int k = 0; k < n_centers; k += TILE) {
    float d2[OWN][TILE];
    distances(rows + first * PIECES, (index_t)WARP * PIECES, 1, centers + (index_t)k * PIECES, d2);
#pragma unroll
    for (int j = 0; j < TILE; ++j) {
      const float2 term = terms[k + j];
#pragma unroll
      for (int i = 0; i < OWN; ++i) {
        const float c = fmaf(term.y, d2[i][j], term.x);
        if (c < cost[i][TOP - 1]) {
#pragma unroll
          for (int place = TOP - 1; place >= 0; --place) {
            const int above = max(place - 1, 0);
            const bool shifts = place > 0 && c < cost[i][above], lands = c < cost[i][place];
            who[i][place] = shifts ? who[i][above] : lands ? k + j : who[i][place];
            cost[i][place] = shifts ? cost[i][above] : lands ? c : cost[i][place];
          }
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < OWN; ++i) {
    const float least = fminf(cost[i][0], background);
    const auto weight = [=](float c) { return c - least < (float)NEGLIGIBLE ? expf(least - c) : 0; };
    Ranking out = {};
    float total = out.stray = weight(background);
#pragma unroll
    for (int place = 0; place < TOP; ++place) {
      const float2 term = terms[who[i][place]];
      out.who[place] = who[i][place];
      out.d2[place] = fminf((cost[i][place] - term.x) / term.y, EMPTY);
      out.filled += cost[i][place] < EMPTY;
      total += out.share[place] = weight(cost[i][place]);
    }
    out.stray /= total;
    out.least = cost[i][0];
#pragma unroll
    for (int place = 0; place < TOP; ++place)
      out.share[place] = falloff ? 0 : out.share[place] / total;
    if (falloff) out.share[0] = expf(falloff[out.who[0]] * out.d2[0]);
    if (first + i * WARP < n_rows) rankings[first + i * WARP] = out;
  }
}

// A thread per row. With `cluster`, the value is the share of the owner's cluster; else its cost.
extern "C" __global__ void write_owners(const Ranking* __restrict__ rankings, index_t n_rows,
                                        const int* __restrict__ cluster, int* __restrict__ owner,
                                        float* __restrict__ value) {
  const index_t row = thread_index();
  if (row >= n_rows) return;
  const Ranking r = rankings[row];
  float total = 0;
#pragma unroll
  for (int place = 0; place < TOP; ++place)
    if (cluster && cluster[r.who[place]] == cluster[r.who[0]]) total += r.share[place];
  owner[row] = r.owner();
  value[row] = cluster ? fminf(total, 1) : r.least;
}

// A thread per row. counts is (tallies, 2 * n_centers), by owner from -n_centers up.
extern "C" __global__ void count_owners(const Ranking* __restrict__ rankings, index_t n_rows,
                                        index_t n_centers, index_t tallies,
                                        tally_t* __restrict__ counts) {
  if (thread_index() >= n_rows) return;
  const index_t tally = blockIdx.x % tallies;
  atomicAdd(counts + (2 * tally + 1) * n_centers + rankings[thread_index()].owner(), 1);
}

// Slab s is rows s, s + slabs, ... A thread owns one column of one slab of partial, which is
// (slabs, n_centers + 1, WIDTH) with the background last. Nobody else touches those addresses, so
// the atomics land in program order; they only spare the wait for a load.
extern "C" __global__ void add_moments(const float* __restrict__ rows, index_t n_rows,
                                       const Ranking* __restrict__ rankings, index_t n_centers,
                                       index_t slabs, double* __restrict__ partial) {
  constexpr int AHEAD = 4;  // rows whose loads are in flight together
  const index_t slab = thread_index() / WIDTH;
  const int column = thread_index() % WIDTH;
  if (slab >= slabs) return;
  double* mine = partial + slab * (n_centers + 1) * WIDTH + column;
  double stray = 0;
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
      for (int place = 0; place < TOP; ++place)
        if (r[i].share[place] > 0) {
          const double value = column <= COLUMNS ? x[i] : r[i].d2[place];
          atomicAdd(mine + (index_t)r[i].who[place] * WIDTH, value * r[i].share[place]);
        }
      stray += r[i].stray;
    }
  }
  mine[n_centers * WIDTH] += stray;
}

// A thread per row. table is (n_centers + 1, n_centers + 1, 2): rows, and entropy in fixed point.
extern "C" __global__ void add_contacts(const Ranking* __restrict__ rankings, index_t n_rows,
                                        index_t n_centers, tally_t* __restrict__ table) {
  if (thread_index() >= n_rows) return;
  const Ranking r = rankings[thread_index()];
  const auto cell = [=](index_t a, index_t b) {
    return table + 2 * (min(a, b) * (n_centers + 1) + max(a, b));
  };
  if (r.filled > 1 && r.stray <= 0.5f) atomicAdd(cell(r.who[0], r.who[1]), 1);
#pragma unroll
  for (int p = 0; p < TOP; ++p)
#pragma unroll
    for (int q = p + 1; q <= TOP; ++q) {
      const index_t other = q < TOP ? r.who[q % TOP] : n_centers;
      const float a = r.share[p], b = q < TOP ? r.share[q % TOP] : r.stray;
      if (a > 0 && b > 0 && other != r.who[p]) {
        const float entropy = a * log1pf(b / a) + b * log1pf(a / b);
        atomicAdd(cell(r.who[p], other) + 1, __float2ull_rn(entropy * (float)TICKS));
      }
    }
}

// Lists the table's cells that are in use, in any order, as (cell, rows, entropy).
extern "C" __global__ void list_contacts(const tally_t* __restrict__ table, index_t cells,
                                         tally_t* __restrict__ length, tally_t* __restrict__ list) {
  const index_t cell = thread_index();
  if (cell >= cells || !(table[2 * cell] | table[2 * cell + 1])) return;
  tally_t* entry = list + 3 * atomicAdd(length, 1);
  entry[0] = cell;
  entry[1] = table[2 * cell];
  entry[2] = table[2 * cell + 1];
}
