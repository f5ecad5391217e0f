// The unit of CPU work: consecutive points, located once and then used for every channel.
#pragma once

#include "cpu/tile/point_set.h"
#include "cpu/tile/thread_memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// How many points ahead the loops across channels prefetch.
constexpr int kPointsAhead = kFloatsPerCacheLine;
// Room for a last partial vector. It also keeps rows out of each other's cache sets.
constexpr int kTileRow = kTilePoints + kFloatsPerCacheLine;

inline int points_per_run(const Span& span) {
  return span.runs == 1 ? span.count : span.count / span.runs;
}

// See Note [Windows] for the offsets and the sets.
template <class F>
struct Tile {
  alignas(64) int32_t offset[kTileRow];  // of the window from the first item's plane
  F weight[kMaxRank][kMaxTaps][kTileRow];
  F slope[kMaxRank][kMaxTaps][kTileRow];  // only for the coordinates' gradient
  F fill_weight[kTileRow];                // only with a fill
  int count;
  PointSet edge;     // the window has an unused slot
  PointSet skipped;  // the loops give zero: wholly outside, past `count`, or in `loose`
  PointSet loose;    // no window describes the point
  PointSet still;    // only with slopes: the gradient along some axis is zero by definition
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
