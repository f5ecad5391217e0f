// What the loops over taps share. A vector holds neighbouring taps of one point.
#pragma once

#include "cpu/antialias/patch.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// The channels of a patch at the points of a tile.
template <class F>
struct PointValues {
  alignas(kCacheLine) F channel[kChannelsAtOnce][kTileRow];
};

// The numbers of the taps in one vector of a row. Those past the window lie out of any reach.
template <class F>
GRIDWARP_INLINE Lanes<F> columns_from(int first, int taps) {
  const Lanes<F> columns = lane_numbers<Lanes<F>>() + static_cast<F>(first);
  return columns < static_cast<F>(taps) ? columns : broadcast<Lanes<F>>(16 * kMostShrink);
}

// The sum of the lanes of each channel.
template <int C, class V>
GRIDWARP_INLINE auto channel_sums(const Pack<V, C>& sums) {
  return sum_lanes(sums[0], sums[smaller(1, C - 1)], sums[smaller(2, C - 1)], sums[C - 1]);
}

// Stores a vector of points from `first` on, given the channels of each.
template <int C, class F>
GRIDWARP_INLINE void store_points(const Vec<F, 4>* quads, Lanes<F> scale, int first,
                                  PointValues<F>& values) {
  const auto channels = transposed_quads<Lanes<F>>(quads);
  GRIDWARP_UNROLL
  for (int c = 0; c < C; ++c) store(values.channel[c] + first, channels[c] * scale);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
