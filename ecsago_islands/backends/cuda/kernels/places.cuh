// What the kernels that rank centres share with those that use the ranks.

constexpr int PLACES = NEAREST_ANCHORS > TOP_K ? NEAREST_ANCHORS : TOP_K;
constexpr float EMPTY = 3e38f;  // the nll of a place that no centre fills

// What a centre's negative log-density (nll) is made of.
struct alignas(16) Terms {
  float offset, rate;
  float excess, floor;  // for shortlist.cu: the offset less the least one, and a bound on the norm

  __device__ float nll(float d2) const { return fmaf(rate, d2, offset); }
};

// A node of a Descent's tree: its left child or -1, and the range of its tips.
struct Node {
  int left, first, end;
};

// A row's likeliest centres in one set, in order. Of two equals, the lower name is ahead.
struct Places {
  int name[PLACES];
  float nll[PLACES];

  __device__ Places() {
#pragma unroll
    for (int place = 0; place < PLACES; ++place) name[place] = 0, nll[place] = EMPTY;
  }

  __device__ Places(const int* names, const float* nlls, index_t list) {
#pragma unroll
    for (int place = 0; place < PLACES; ++place)
      name[place] = names[list * PLACES + place], nll[place] = nlls[list * PLACES + place];
  }

  __device__ void store(int* names, float* nlls, index_t list) const {
#pragma unroll
    for (int place = 0; place < PLACES; ++place)
      names[list * PLACES + place] = name[place], nlls[list * PLACES + place] = nll[place];
  }

  // nll[wanted], without the indexing that would take the array out of its registers.
  __device__ float at(int wanted) const {
    float value = nll[0];
#pragma unroll
    for (int place = 1; place < PLACES; ++place) value = fmaxf(value, place <= wanted ? nll[place] : value);
    return value;
  }

  // If the names come in ASCENDING order, they need no comparing.
  template <bool ASCENDING>
  __device__ __forceinline__ void insert(float value, int its_name) {
    const auto beats = [&](int place) {
      return value < nll[place] ||
             (!ASCENDING && value == nll[place] && value < EMPTY && its_name < name[place]);
    };
    if (!beats(PLACES - 1)) return;
#pragma unroll
    for (int place = PLACES - 1; place >= 0; --place) {
      const int above = max(place - 1, 0);
      const bool shifts = place > 0 && beats(above), lands = beats(place);
      name[place] = shifts ? name[above] : lands ? its_name : name[place];
      nll[place] = shifts ? nll[above] : lands ? value : nll[place];
    }
  }
};
