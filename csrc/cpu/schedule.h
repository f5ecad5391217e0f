// How work is cut into tiles and spread over threads.
#pragma once

#include <atomic>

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
  struct State {
    const Body& body;
    int64_t count, lanes, rounds;
    std::atomic<int64_t> next;
  };
  // Several ranges per thread even out the load. Those taken at the same time lie far apart, so
  // that two threads do not fault in the same huge page.
  constexpr int64_t kRounds = 8;
  const int64_t lanes = smaller<int64_t>(workers, count);
  State state{body, count, lanes, smaller(kRounds, ceil_div(count, lanes)), 0};
  const auto work = [](int64_t, int64_t, void* shared) {
    auto& s = *static_cast<State*>(shared);
    const int64_t ranges = s.lanes * s.rounds;
    for (int64_t turn = s.next++; turn < ranges; turn = s.next++) {
      const Range range = share(s.count, turn % s.lanes * s.rounds + turn / s.lanes, ranges);
      if (range.begin < range.end) s.body(range);
    }
  };
  runtime.run(static_cast<int>(lanes), work, &state);
}

// The tiles of one item, in the order to visit them.
class Walk {
 public:
  Walk(const Coordinates& c, int tile_points) : points_(c.points), length_(tile_points) {
    tiles_ = ceil_div(points_, length_);
  }

  int64_t tiles() const { return tiles_; }

  Span span(int64_t tile) const {
    const int64_t first = tile * length_;
    return {first, static_cast<int>(smaller<int64_t>(length_, points_ - first))};
  }

 private:
  int64_t points_, tiles_;
  int length_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
