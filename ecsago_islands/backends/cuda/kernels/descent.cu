// Takes rows down the tree, as Descent and Cut in passes.py define it. A thread owns a row.
// owner, tip, membership and remoteness come from start_descents in mixtures.cu.

#include "places.cuh"

// nearest and weights are (rows, sets * PLACES), and d2 is (rows, sets). nearest is overwritten
// with the anchors' tips. parting is `parting_forks` of passes.py.
extern "C" __global__ void descend(index_t n_rows, index_t sets, int* __restrict__ nearest,
                                   const float* __restrict__ weights, const float* __restrict__ d2,
                                   const int* __restrict__ start, const Node* __restrict__ nodes,
                                   const int* __restrict__ parting, index_t n_tips,
                                   const float* __restrict__ own_far2,
                                   const int* __restrict__ anchor_tip,
                                   const float* __restrict__ floor2, const float* __restrict__ far2,
                                   const int* __restrict__ label, const float* __restrict__ depth,
                                   const int* __restrict__ owner, int* __restrict__ tip,
                                   float* __restrict__ membership, float* __restrict__ remoteness) {
  const index_t row = thread_index();
  if (row >= n_rows) return;
  const int width = sets * PLACES, likeliest = max(owner[row], ~owner[row]);
  int* tips = nearest + row * width;
  weights += row * width;
  if (!own_far2[likeliest]) {
    double total = 0;
    for (int set = 0; set < sets; ++set) {
      const int anchor = tips[set * PLACES];
      total += (double)fmaxf(d2[row * sets + set], floor2[anchor]) / far2[anchor];
    }
    remoteness[row] = total / sets;
  }
  for (int place = 0; place < width; ++place) tips[place] = anchor_tip[tips[place]];

  int floor = nodes[start[likeliest]].first, ceiling = nodes[start[likeliest]].end, high;
  const auto races = [&](int place) {
    return floor <= tips[place] && tips[place] < ceiling && weights[place] > 0;
  };
  while (true) {
    int low = ceiling;
    high = floor;
    for (int place = 0; place < width; ++place)
      if (races(place)) low = min(low, tips[place]), high = max(high, tips[place]);
    if (low >= high) break;
    const int k = 31 - __clz(high - low);
    const int* forks = parting + k * n_tips;
    const int middle = nodes[min(forks[low], forks[high - (1 << k)]) + 1].first;
    double lead = 0;
    for (int place = 0; place < width; ++place)
      if (races(place)) lead += tips[place] >= middle ? weights[place] : -weights[place];
    (lead > 0 ? floor : ceiling) = middle;
  }
  tip[row] = high;

  if (depth[high] < 0) return;
  float held = 0;
  for (int place = 0; place < width; ++place)
    if (label[tips[place]] == label[high]) held += weights[place] * depth[tips[place]];
  membership[row] *= fminf(held / sets, 1);
}

#define REACHED_KERNEL(name, ...)                                                             \
  extern "C" __global__ void name(index_t n_rows, index_t labels_noise,                       \
                                  const int* __restrict__ owner, const int* __restrict__ tip, \
                                  const float* __restrict__ membership,                       \
                                  const float* __restrict__ remoteness, __VA_ARGS__)

__device__ inline bool is_noise(index_t labels_noise, int owner, float remoteness) {
  return labels_noise && (owner < 0 || !(remoteness <= 1));
}

REACHED_KERNEL(write_places, const int* __restrict__ tip_label, const int* __restrict__ tip_leaf,
               int* __restrict__ labels, float* __restrict__ memberships, int* __restrict__ leaves,
               float* __restrict__ scores) {
  const index_t row = thread_index();
  if (row >= n_rows) return;
  const bool noise = is_noise(labels_noise, owner[row], remoteness[row]);
  const float r = fminf(remoteness[row], 1e30f);
  labels[row] = noise ? -1 : tip_label[tip[row]], leaves[row] = noise ? -1 : tip_leaf[tip[row]];
  memberships[row] = r <= 1 ? membership[row] : 0, scores[row] = r / (1 + r);
}

// counts is (copies, tips), so that few atomics meet at one address.
REACHED_KERNEL(count_tips, index_t tips, index_t copies, counter_t* __restrict__ counts) {
  const index_t row = thread_index();
  if (row < n_rows && !is_noise(labels_noise, owner[row], remoteness[row]))
    atomicAdd(counts + blockIdx.x % copies * tips + tip[row], 1);
}
