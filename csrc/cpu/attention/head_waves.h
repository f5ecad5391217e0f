// Copies of single heads, in the type of the sums.
//
// In the values, a head's pixels lie all heads apart, so they crowd into a few sets of each cache.
// A copy has them side by side. Threads take heads of their own if there are enough, as a copy that
// one core writes and another reads is slow to cross. Otherwise they share a wave of heads.
#pragma once

#include "cpu/plan/threads.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

inline int64_t head_count(const Attention& a) { return a.batch * a.heads; }

inline int workers_for(const Runtime& runtime, const Attention& a) {
  return workers_for(runtime, head_count(a) * a.queries * a.points * (a.channels + 8));
}

// Whether the taps come back to each pixel often enough to repay a copy.
inline bool has_dense_taps(const Attention& a) {
  return a.queries * a.points << a.rank >= 4 * a.pixels;
}

template <class F>
class HeadWaves {
 public:
  HeadWaves(const Attention& a, Runtime& runtime)
      : runtime_(runtime),
        heads_(head_count(a)),
        head_values_(a.pixels * a.channels),
        workers_(workers_for(runtime, a)),
        // Together they take no more memory than the values.
        copies_(clamp<int64_t>(heads_ * element_bytes(a.value.dtype) / sizeof(F), 1, workers_)) {}

  // Calls body(heads, copies, workers), where `copies` has room for each of those heads in turn.
  template <class Body>
  void for_each(const Body& body) {
    if (scratch_ == nullptr) scratch_ = scratch_array<F>(runtime_, copies_ * head_values_);
    if (copies_ == workers_ && is_balanced(heads_, workers_)) {
      GRIDWARP_PATH("attention: heads of a thread's own");
      return parallel_ranges_by_worker(runtime_, workers_, heads_, [&](Range own, int64_t worker) {
        for (int64_t head = own.begin; head < own.end; ++head) {
          body(Range{head, head + 1}, scratch_ + worker * head_values_, 1);
        }
      });
    }
    GRIDWARP_PATH("attention: threads share a wave of heads");
    for (int64_t first = 0; first < heads_; first += copies_) {
      body(Range{first, smaller(first + copies_, heads_)}, scratch_, workers_);
    }
  }

 private:
  Runtime& runtime_;
  int64_t heads_, head_values_;
  int workers_;
  int64_t copies_;
  F* scratch_ = nullptr;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
