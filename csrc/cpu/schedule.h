// How work is cut into tiles and spread over threads.
#pragma once

#include "cpu/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// `values` is about how many elements the work moves; waking a thread costs a few thousand.
inline int workers_for(const Runtime& runtime, int64_t values) {
  constexpr int64_t kValuesPerWorker = 8192;
  return static_cast<int>(clamp<int64_t>(values / kValuesPerWorker, 1, runtime.processors));
}

inline Range share(int64_t count, int64_t part, int64_t parts) {
  const auto boundary = [&](int64_t i) { return count / parts * i + count % parts * i / parts; };
  return {boundary(part), boundary(part + 1)};
}

// Calls body(range) for ranges that cover [0, count). Which thread takes one must not matter.
template <class Body>
void parallel_ranges(Runtime& runtime, int workers, int64_t count, const Body& body) {
  if (workers == 1 || count == 1) return body(Range{0, count});
  // Each thread has its own share, and helps with the others' when it is done. So successive
  // passes find their data in the same core's cache, and no two threads fault in one huge page.
  constexpr int kMostShares = 256;
  constexpr int kRangesPerShare = 8;
  struct State {
    const Body& body;
    int64_t count, shares;
    int taken[kMostShares];
  };
  State state{body, count, smaller<int64_t>(smaller(workers, kMostShares), count), {}};
  const auto work = [](int64_t own, int64_t, void* shared) {
    auto& s = *static_cast<State*>(shared);
    for (int64_t step = 0; step < s.shares; ++step) {
      const int64_t index = (own + step) % s.shares;
      const auto take = [&] { return __atomic_fetch_add(&s.taken[index], 1, __ATOMIC_RELAXED); };
      for (int turn = take(); turn < kRangesPerShare; turn = take()) {
        const Range range =
            share(s.count, index * kRangesPerShare + turn, s.shares * kRangesPerShare);
        if (range.begin < range.end) s.body(range);
      }
    }
  };
  runtime.run(static_cast<int>(state.shares), work, &state);
}

// The tiles of one item, in the order to visit them. That is memory order, unless a long line of
// the output slants across the image. It then touches more pages than the TLB holds, so the walk
// goes down a strip of lines before it moves right.
class Walk {
 public:
  Walk(const Coordinates& c, int tile_points, Spread spread = Spread::along_rows)
      : line_(spread == Spread::slanted && c.size[0] > int64_t{2} * tile_points ? c.size[0]
                                                                                : c.points),
        lines_(c.points / line_),
        across_(ceil_div(line_, tile_points)),
        length_(ceil_div(line_, across_ * kMaxLanes) * kMaxLanes) {
    across_ = ceil_div(line_, length_);
  }

  int64_t tiles() const { return lines_ * across_; }

  // Past the last tile, the result is only good for prefetching.
  Span span(int64_t tile) const {
    int64_t line = 0;
    if (lines_ > 1) {
      const int64_t top = tile / (kStripLines * across_) * kStripLines;
      const int64_t height = clamp<int64_t>(lines_ - top, 1, kStripLines);
      tile -= top * across_;
      line = top + tile % height;
      tile /= height;
    }
    const int64_t x = smaller(tile * length_, line_);
    return {line * line_ + x, static_cast<int>(smaller(length_, line_ - x))};
  }

 private:
  static constexpr int64_t kStripLines = 64;
  int64_t line_, lines_, across_, length_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
