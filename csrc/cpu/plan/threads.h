// How many threads a call uses, and how they share its tasks.
#pragma once

#include "core/layout.h"
#include "core/paths.h"
#include "cpu/tile/span.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// `values` is about how many elements the work moves; waking a thread costs a few thousand.
inline int workers_for(const Runtime& runtime, int64_t values) {
  constexpr int64_t kValuesPerWorker = 8192;
  return static_cast<int>(clamp<int64_t>(values / kValuesPerWorker, 1, runtime.processors));
}

// The `values` of sampling: each point has its channels and its coordinates.
inline int64_t sample_count(const Sampling& s) {
  return s.batch * s.coords.points * (s.channels + 1);
}

// Whether the rest of the work is for nothing.
inline bool is_called_off(const Sampling& s) {
  return s.watch != nullptr && __atomic_load_n(&s.watch->has_tripped, __ATOMIC_RELAXED);
}

// Share `number` when [0, count) is divided into `shares` nearly equal ones.
inline Range share(int64_t count, int64_t number, int64_t shares) {
  const auto boundary = [&](int64_t i) { return count / shares * i + count % shares * i / shares; };
  return {boundary(number), boundary(number + 1)};
}

// Whether equal tasks keep the workers busy.
inline bool is_balanced(int64_t tasks, int64_t workers) {
  return 4 * tasks >= 3 * ceil_div(tasks, workers) * workers;
}

// Calls body(range, worker) for ranges that cover [0, count). Which worker takes one must not
// matter to the result.
template <class Body>
void parallel_ranges_by_worker(Runtime& runtime, int workers, int64_t count, const Body& body) {
  if (workers == 1 || count == 1) return body(Range{0, count}, 0);
  GRIDWARP_PATH("threads: several");
  // Each thread has its own share, and helps with the others' when it is done. So successive
  // passes find their data in the same core's cache, and no two threads fault in one huge page.
  constexpr int kMostShares = 256;
  constexpr int kRangesPerShare = 8;
  struct State {
    const Body& body;
    int64_t count, shares;
    bool helps;
    int taken[kMostShares];
  };
  State state{
      body, count, smaller<int64_t>(smaller(workers, kMostShares), count), runtime.helps, {}};
  const auto work = [](int64_t own, int64_t, void* shared) {
    auto& s = *static_cast<State*>(shared);
    for (int64_t step = 0; step < (s.helps ? s.shares : 1); ++step) {
      const int64_t index = (own + step) % s.shares;
      const auto take = [&] { return __atomic_fetch_add(&s.taken[index], 1, __ATOMIC_RELAXED); };
      for (int turn = take(); turn < kRangesPerShare; turn = take()) {
        const Range range =
            share(s.count, index * kRangesPerShare + turn, s.shares * kRangesPerShare);
        if (range.begin < range.end) s.body(range, own);
      }
    }
  };
  runtime.run(static_cast<int>(state.shares), work, &state);
}

template <class Body>
void parallel_ranges(Runtime& runtime, int workers, int64_t count, const Body& body) {
  parallel_ranges_by_worker(runtime, workers, count, [&](Range range, int64_t) { body(range); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
