// Between a patch and the values at its points.
#pragma once

#include "cpu/antialias/lanes.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Lanes past a window have weight zero, but still read the patch. So inf or NaN may reach points
// that they do not belong to, which the caller must repair.
template <class F>
void gather_windows(const Windows<F>& windows, const Patch<F>& patch, PointValues<F>& values);

// The same, where is_separable(), with fewer weights to compute.
template <class F>
void gather_separably(const Windows<F>& windows, const Patch<F>& patch, PointValues<F>& values);

// The same bits again without a patch. Returns false if the windows or the image do not allow that.
bool gather_in_place(Windows<float>& windows, const Image& planes, int channels,
                     PointValues<float>& values);

// The values must be finite.
template <class F>
void scatter_windows(const Windows<F>& windows, const PointValues<F>& values, Patch<F>& patch);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
