// Between a patch and the values at its points. A vector holds neighbouring taps of one point.
#pragma once

#include "cpu/antialias/patch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// The channels of a patch at the points of a tile.
template <class F>
struct PointValues {
  alignas(kCacheLine) F channel[kChannelsAtOnce][kTileRow];
};

// Lanes past a window have weight zero, but still read the patch. So inf or NaN may reach points
// that they do not belong to, which the caller must repair.
template <class F>
void gather_windows(const Windows<F>& windows, const Patch<F>& patch, PointValues<F>& values);

// The values must be finite.
template <class F>
void scatter_windows(const Windows<F>& windows, const PointValues<F>& values, Patch<F>& patch);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
