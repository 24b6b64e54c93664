// The front's steps, as front_steps.py defines them. Sums run in the order of the CPU's.

// A thread per word. A run has one stretch of words in first, and one in second.
extern "C" __global__ void join(const short* __restrict__ first, const short* __restrict__ second,
                                index_t runs, index_t first_words, index_t second_words,
                                short* __restrict__ both) {
  const index_t words = first_words + second_words;
  const index_t run = thread_index() / words, word = thread_index() % words;
  if (run >= runs) return;
  both[thread_index()] = word < first_words ? first[run * first_words + word]
                                            : second[run * second_words + word - first_words];
}

// A thread per member and word.
extern "C" __global__ void take(const short* __restrict__ values,
                                const index_t* __restrict__ members, index_t count, index_t words,
                                short* __restrict__ taken) {
  const index_t member = thread_index() / words, word = thread_index() % words;
  if (member < count) taken[thread_index()] = values[members[member] * words + word];
}

// A thread per individual, which finds its place by counting those of its run that go before it.
// So a run may have any size. The earlier of two with equal keys goes first. order is (runs, kept).
template <class Key>
__device__ void order_by(Key key, index_t runs, index_t size, index_t kept,
                         index_t* __restrict__ order) {
  const index_t me = thread_index(), start = me - me % size;
  if (me >= runs * size) return;
  const double2 mine = key(me);
  index_t place = 0;
#pragma unroll 4
  for (index_t other = start; other < start + size; ++other) {
    const double2 its = key(other);
    place += its.x != mine.x ? its.x < mine.x : its.y != mine.y ? its.y < mine.y : other < me;
  }
  if (place < kept) order[me / size * kept + place] = me;
}

extern "C" __global__ void order_by_objectives(const double2* __restrict__ objectives, index_t runs,
                                               index_t size, index_t* __restrict__ order) {
  order_by([&](index_t i) { return objectives[i]; }, runs, size, size, order);
}

extern "C" __global__ void order_by_standing(const index_t* __restrict__ front,
                                             const double* __restrict__ crowding, index_t runs,
                                             index_t size, index_t kept,
                                             index_t* __restrict__ order) {
  const auto standing = [&](index_t i) { return make_double2(front[i], -crowding[i]); };
  order_by(standing, runs, size, kept, order);
}

// A block per run. Its first thread deals the individuals into fronts, by rising x: one is dominated
// by a front if it is by its last member, whose y is the front's ceiling. Then a thread per
// individual measures the crowding. links, (runs, 4, size), and ceilings are scratch.
extern "C" __global__ void sort_fronts(const double2* __restrict__ objectives,
                                       const index_t* __restrict__ order, index_t size,
                                       index_t* links, double* ceilings, index_t* front,
                                       double* __restrict__ crowding) {
  const index_t start = blockIdx.x * size;
  objectives += start, order += start, ceilings += start, front += start, crowding += start;
  index_t *before = links + 4 * start, *after = before + size;  // neighbours in a front
  index_t *first = after + size, *last = first + size;          // a front's ends

  if (threadIdx.x == 0) {
    for (index_t place = 0, fronts = 0; place < size; ++place) {
      const index_t i = order[place] - start;
      const double y = objectives[i].y;
      index_t own = 0;
      for (index_t high = fronts; own < high;) {
        const index_t middle = (own + high) / 2;
        if (ceilings[middle] <= y) own = middle + 1;
        else high = middle;
      }
      before[i] = after[i] = -1;
      if (own == fronts) first[fronts++] = i;
      else after[before[i] = last[own]] = i;
      front[i] = own, last[own] = i, ceilings[own] = y;
    }
  }
  __syncthreads();

  for (index_t i = threadIdx.x; i < size; i += blockDim.x) {
    double room = __longlong_as_double(0x7ffll << 52);  // infinity
    if (before[i] >= 0 && after[i] >= 0) {
      const double2 low = objectives[before[i]], high = objectives[after[i]];
      const double2 left = objectives[first[front[i]]], right = objectives[last[front[i]]];
      room = (high.x - low.x) / (right.x - left.x) + (low.y - high.y) / (left.y - right.y);
    }
    crowding[i] = room;
  }
}

// A block per grouping. A thread sums each part's edges with the earlier parts of its group, then
// one sums each group, and the first thread adds the groups.
extern "C" __global__ void score_groupings(short* __restrict__ groupings,
                                           const double* __restrict__ edges,
                                           const double* __restrict__ volume, index_t n_parts,
                                           double2* __restrict__ objectives) {
  __shared__ int first[MOST_PARTS + 1];
  __shared__ short head[MOST_PARTS];  // the first part of each part's group
  __shared__ double term[MOST_PARTS], inside[MOST_PARTS], squared[MOST_PARTS];
  const int parts = n_parts;
  short* names = groupings + blockIdx.x * n_parts;

  for (int name = threadIdx.x; name <= parts; name += blockDim.x) first[name] = parts;
  __syncthreads();
  for (int i = threadIdx.x; i < parts; i += blockDim.x) atomicMin(first + names[i], i);
  __syncthreads();
  for (int i = threadIdx.x; i < parts; i += blockDim.x) names[i] = head[i] = first[names[i]];
  __syncthreads();

  for (int i = threadIdx.x; i < parts; i += blockDim.x) {
    const int mine = head[i];
    double others = 0;
    // Down a column of edges, so that a warp reads neighbouring addresses.
#pragma unroll 8
    for (int j = 0; j < i; ++j) others += head[j] == mine ? edges[j * parts + i] : 0.0;
    term[i] = 2 * others + edges[i * parts + i];
  }
  __syncthreads();

  for (int i = threadIdx.x; i < parts; i += blockDim.x) {
    if (head[i] != i) continue;
    double sum = 0, weight = 0;
    for (int j = i; j < parts; ++j)
      if (head[j] == i) sum += term[j], weight += volume[j];
    inside[i] = sum, squared[i] = weight * weight;
  }
  __syncthreads();

  if (threadIdx.x == 0) {
    double2 total = {0, 0};
    for (int i = 0; i < parts; ++i)
      if (head[i] == i) total.x += inside[i], total.y += squared[i];
    objectives[blockIdx.x] = make_double2(1 - total.x, total.y);
  }
}
