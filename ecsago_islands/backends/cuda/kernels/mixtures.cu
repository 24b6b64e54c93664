// The E-step: gives each row's likeliest components their responsibilities, and sums each
// component's rows by those. names and nlls are what ranking.py found. A thread owns a row.
//
// Sums have several copies, one after the other, so that few atomics meet at one address.

#include "places.cuh"

constexpr int BLOCK = 128;
constexpr int WIDTH = COLUMNS + 2;

#define MIXTURE_KERNEL(name, ...)                                                         \
  extern "C" __global__ void __launch_bounds__(BLOCK, 8)                                  \
      name(const int* __restrict__ names, const float* __restrict__ nlls, index_t n_rows, \
           float noise_nll, __VA_ARGS__)

struct Ranking : Places {
  float resp[TOP_K], noise;  // the responsibilities

  __device__ Ranking(const int* names, const float* nlls, index_t row, float noise_nll)
      : Places(names, nlls, row) {
    const float least = fminf(nll[0], noise_nll);
    const auto weight = [=](float c) { return c - least < (float)NEGLIGIBLE ? expf(least - c) : 0; };
    float total = noise = weight(noise_nll);
#pragma unroll
    for (int place = 0; place < TOP_K; ++place) total += resp[place] = weight(nll[place]);
    noise /= total;
#pragma unroll
    for (int place = 0; place < TOP_K; ++place) resp[place] /= total;
  }

  __device__ int owner() const { return noise > 0.5f ? ~name[0] : name[0]; }

  // The responsibility of the likeliest component's whole cluster.
  __device__ float held_by(const int* cluster) const {
    float total = 0;
#pragma unroll
    for (int place = 0; place < TOP_K; ++place)
      if (cluster[name[place]] == cluster[name[0]]) total += resp[place];
    return fminf(total, 1);
  }
};

// With `cluster`, the value is the responsibility of the owner's cluster. Without, it is the
// owner's nll.
MIXTURE_KERNEL(write_owners, const int* __restrict__ cluster, int* __restrict__ owner,
               float* __restrict__ value) {
  const index_t row = thread_index();
  if (row >= n_rows) return;
  const Ranking r(names, nlls, row, noise_nll);
  owner[row] = r.owner();
  value[row] = cluster ? r.held_by(cluster) : r.nll[0];
}

// What a row's component says of it, before any anchor has voted: see descent.cu.
MIXTURE_KERNEL(start_descents, const Terms* __restrict__ terms, const int* __restrict__ family,
               const int* __restrict__ start, const Node* __restrict__ nodes,
               const float* __restrict__ far2, int* __restrict__ owner, int* __restrict__ tip,
               float* __restrict__ membership, float* __restrict__ remoteness) {
  const index_t row = thread_index();
  if (row >= n_rows) return;
  const Ranking r(names, nlls, row, noise_nll);
  const int k = r.name[0];
  owner[row] = r.owner(), tip[row] = nodes[start[k]].first, membership[row] = r.held_by(family);
  const float d2 = fmaxf(r.nll[0] - terms[k].offset, 0) / terms[k].rate;
  remoteness[row] = far2[k] > 0 ? d2 / far2[k] : 0;
}

// steps is (copies, n_centers + 1, WIDTH), as in `Moments` and with the noise last. With `falloff`,
// only the likeliest component gets a weight, of exp(falloff * d2). Each thread weighs its row, and
// the block then shares out the values of all its rows.
MIXTURE_KERNEL(add_moments, const float* __restrict__ rows, const float* __restrict__ centers,
               const Terms* __restrict__ terms, const float* __restrict__ lengths,
               const float* __restrict__ falloff, index_t n_centers, index_t copies,
               counter_t* __restrict__ steps) {
  __shared__ __align__(16) int component[BLOCK][TOP_K];
  __shared__ __align__(16) float factor[BLOCK][TOP_K];
  steps += blockIdx.x % copies * (n_centers + 1) * WIDTH;
  unsigned noise = 0;
  if (thread_index() < n_rows) {
    const Ranking r(names, nlls, thread_index(), noise_nll);
    noise = __float2uint_rn(r.noise * (float)STEPS);
#pragma unroll
    for (int place = 0; place < TOP_K; ++place) {
      const index_t k = r.name[place];
      const float d2 = (r.nll[place] - terms[k].offset) / terms[k].rate, length = lengths[k];
      const float share = !falloff ? r.resp[place] : place ? 0 : expf(falloff[k] * d2);
      const float weight = r.nll[place] < EMPTY ? share * (float)STEPS : 0;
      component[threadIdx.x][place] = k, factor[threadIdx.x][place] = weight / length;
      if (weight > 0) {
        add_steps(steps + k * WIDTH + COLUMNS, weight);
        add_steps(steps + k * WIDTH + COLUMNS + 1, weight * (d2 / length / length));
      }
    }
  }
  for (int gap = 1; gap < WARP; gap *= 2) noise += __shfl_xor_sync(EVERYONE, noise, gap);
  if (noise && threadIdx.x % WARP == 0) atomicAdd(steps + n_centers * WIDTH + COLUMNS, noise);
  __syncthreads();

  const index_t first = (index_t)blockIdx.x * BLOCK;
  const int values = min((index_t)BLOCK, n_rows - first) * COLUMNS;
#pragma unroll 4
  for (int i = threadIdx.x; i < values; i += BLOCK) {
    const int row = i / COLUMNS, column = i % COLUMNS;
    const float x = rows[first * COLUMNS + i];
#pragma unroll
    for (int place = 0; place < TOP_K; ++place)
      if (const index_t k = component[row][place]; factor[row][place] > 0)
        add_steps(steps + k * WIDTH + column, factor[row][place] * (x - centers[k * COLUMNS + column]));
  }
}

// The overlap graph is a hash table with linear probing, which always has a free slot. A pair's
// key is first << 32 | second, and zero marks a free slot.
__device__ inline index_t first_slot(counter_t key, index_t slots) {
  return __umul64hi(key * 0x9e3779b97f4a7c15, slots);
}

// keys is (slots), and sums (copies, slots, 2): rows, and entropy in steps. Each new key is also
// added to `list`, after its length.
MIXTURE_KERNEL(add_overlaps, index_t n_centers, index_t slots, index_t copies, counter_t* keys,
               counter_t* __restrict__ sums, counter_t* __restrict__ list) {
  if (thread_index() >= n_rows) return;
  const Ranking r(names, nlls, thread_index(), noise_nll);
#pragma unroll
  for (int p = 0; p < TOP_K; ++p)
#pragma unroll
    for (int q = p + 1; q <= TOP_K; ++q) {
      const counter_t one = r.name[p], other = q < TOP_K ? r.name[q % TOP_K] : n_centers;
      const float a = r.resp[p], b = q < TOP_K ? r.resp[q % TOP_K] : r.noise;
      const bool counted = q == 1 && r.nll[1] < EMPTY && r.noise <= 0.5f;
      const bool shared = a > 0 && b > 0 && one != other;
      if (!counted && !shared) continue;
      const counter_t key = min(one, other) << 32 | max(one, other);
      index_t slot = first_slot(key, slots);
      for (;; slot = slot + 1 < slots ? slot + 1 : 0) {
        counter_t found = __ldcg(keys + slot);
        if (!found) found = atomicCAS(keys + slot, 0, key);
        if (!found) list[1 + atomicAdd(list, 1)] = key;
        if (!found || found == key) break;
      }
      counter_t* mine = sums + 2 * (blockIdx.x % copies * slots + slot);
      if (counted) atomicAdd(mine, 1);
      if (shared) add_steps(mine + 1, (a * log1pf(b / a) + b * log1pf(a / b)) * (float)STEPS);
    }
}

// A thread per listed key. ends and weights are (2, count), and hold the fields of `OverlapGraph`.
extern "C" __global__ void read_overlaps(const counter_t* __restrict__ listed, index_t count,
                                         index_t slots, index_t copies,
                                         const counter_t* __restrict__ keys,
                                         const counter_t* __restrict__ sums,
                                         index_t* __restrict__ ends, double* __restrict__ weights) {
  const index_t i = thread_index();
  if (i >= count) return;
  index_t slot = first_slot(listed[i], slots), rows = 0, entropy = 0;
  while (keys[slot] != listed[i]) slot = slot + 1 < slots ? slot + 1 : 0;
#pragma unroll 8
  for (index_t copy = 0; copy < copies; ++copy)
    rows += sums[2 * (copy * slots + slot)], entropy += sums[2 * (copy * slots + slot) + 1];
  ends[i] = listed[i] >> 32, ends[count + i] = listed[i] & 0xffffffff;
  weights[i] = rows, weights[count + i] = entropy / STEPS;
}
