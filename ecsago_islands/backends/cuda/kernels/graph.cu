// The sums of HeldRows in passes.py.

// A thread per row and place lists its group and its row, so that sorting gives the members.
extern "C" __global__ void list_members(const int* __restrict__ group, index_t places, index_t width,
                                        counter_t* __restrict__ filled, counter_t* __restrict__ members) {
  const index_t place = thread_index();
  if (place < places && group[place] >= 0)
    members[atomicAdd(filled, 1)] = (counter_t)group[place] << 32 | place / width;
}

// A thread per group finds where its members begin, and a last one where they all end.
extern "C" __global__ void find_bounds(const counter_t* __restrict__ members, index_t count,
                                       index_t groups, index_t* __restrict__ bounds) {
  if (thread_index() > groups) return;
  index_t low = 0, high = count;
  while (low < high) {
    const index_t middle = (low + high) / 2;
    if ((index_t)(members[middle] >> 32) < thread_index()) low = middle + 1;
    else high = middle;
  }
  bounds[thread_index()] = low;
}

// A thread per group and column adds that group's members in order.
extern "C" __global__ void group_means(const float* __restrict__ rows, index_t columns,
                                       const counter_t* __restrict__ members,
                                       const index_t* __restrict__ bounds, index_t groups,
                                       float* __restrict__ means) {
  const index_t group = thread_index() / columns, column = thread_index() % columns;
  if (group >= groups) return;
  const index_t first = bounds[group], end = bounds[group + 1];
  double sum = 0;
#pragma unroll 8
  for (index_t i = first; i < end; ++i) sum += rows[(unsigned)members[i] * columns + column];
  means[thread_index()] = sum / max(end - first, 1ll);
}

// An entry holds an edge's own anchor, counted from the batch's first, its other anchor, and its
// weight. So sorting brings the terms of an edge together. Until they are summed, a weight is whole
// steps, and afterwards a float32 without its sign and its lowest bits.
constexpr int OTHER_BITS = 24, WEIGHT_BITS = 26, DROPPED_BITS = 31 - WEIGHT_BITS;
constexpr counter_t WEIGHT_MASK = (1 << WEIGHT_BITS) - 1;

extern "C" __global__ void count_places(const int* __restrict__ nearest, index_t places,
                                        int* __restrict__ counts) {
  if (thread_index() < places) atomicAdd(counts + nearest[thread_index()], 1);
}

// A thread per row and place lists that anchor's terms, if it is in the batch.
extern "C" __global__ void list_terms(const int* __restrict__ nearest,
                                      const float* __restrict__ weights, index_t places,
                                      index_t width, index_t first, index_t last,
                                      counter_t* __restrict__ filled, counter_t* __restrict__ entries) {
  const index_t place = thread_index(), row = place - place % width;
  if (place >= places || nearest[place] < first || nearest[place] >= last || !weights[place]) return;
  int count = 0;
  for (int other = 0; other < width; ++other) count += weights[row + other] != 0;
  entries += atomicAdd(filled, count);
  for (int other = 0; other < width; ++other)
    if (weights[row + other]) {
      const counter_t ends = (nearest[place] - first) << OTHER_BITS | nearest[row + other];
      *entries++ = ends << WEIGHT_BITS | __float2uint_rn(weights[place] * weights[row + other] * (float)STEPS);
    }
}

// The thread of an edge's first term sums them all, and keeps the edge if it is heavy enough.
extern "C" __global__ void sum_terms(const counter_t* __restrict__ entries, index_t count,
                                     index_t first, const float* __restrict__ lightest,
                                     counter_t* __restrict__ filled, counter_t* __restrict__ edges) {
  index_t i = thread_index();
  if (i >= count) return;
  const counter_t ends = entries[i] >> WEIGHT_BITS;
  if (i && entries[i - 1] >> WEIGHT_BITS == ends) return;
  counter_t steps = 0;
  for (; i < count && entries[i] >> WEIGHT_BITS == ends; ++i) steps += entries[i] & WEIGHT_MASK;
  const float weight = steps / (float)STEPS;
  const int own = first + (ends >> OTHER_BITS), other = ends & ((1 << OTHER_BITS) - 1);
  if (steps && weight >= fminf(lightest[own], lightest[other]))
    edges[atomicAdd(filled, 1)] = ends << WEIGHT_BITS | __float_as_uint(weight) >> DROPPED_BITS;
}

// A thread per edge takes it apart. It also gives the edges' start to the anchors since the last.
extern "C" __global__ void read_edges(const counter_t* __restrict__ edges, index_t count,
                                      int* __restrict__ starts, int* __restrict__ others,
                                      float* __restrict__ weights) {
  const index_t i = thread_index();
  if (i >= count) return;
  const auto own = [&](index_t edge) { return (int)(edges[edge] >> (OTHER_BITS + WEIGHT_BITS)); };
  for (int anchor = own(i); anchor > (i ? own(i - 1) : -1); --anchor) starts[anchor] = i;
  others[i] = edges[i] >> WEIGHT_BITS & ((1 << OTHER_BITS) - 1);
  weights[i] = __uint_as_float((edges[i] & WEIGHT_MASK) << DROPPED_BITS);
}
