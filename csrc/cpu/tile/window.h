// The shape in memory of the pixels that one point reads.
//
// Note [Windows]: a point reads a window of T pixels per axis that always lies inside the image,
// so the loops need one offset per point, and no bounds checks or masks. Near an edge the window
// slides inwards and the weights move with it; a slot that no tap lands on gets weight zero. That
// is right unless such a slot holds inf or NaN, so edge points with a non-finite result are redone
// as loose points, whose taps each have their own offset and mask. So are the points that no window
// describes: those whose taps wrap around.
#pragma once

#include <cassert>

#include "core/layout.h"
#include "cpu/tile/point_set.h"
#include "cpu/tile/span.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// What the windows of all points have in common.
struct Window {
  int64_t tap[power(kMaxTaps, kMaxRank)];  // offsets from the window's first pixel
  int64_t stride[kMaxRank];
  int64_t channel_stride, batch_stride;
  int64_t ahead[2];  // offsets to where a smooth warp will be in a few lines, and a few slices
  Range band;        // the part of the outermost axis that windows may cover
  bool scattered;    // consecutive points lie far apart
  bool crowded;      // consecutive points mostly share their pixels
  bool patchy;       // the batch is large, and only a small patch of each item is read
  bool addressable;  // 32-bit offsets reach every pixel; if not, every point is loose
};

// About how many values stay in cache from one call to the next.
constexpr int64_t kCachedValues = 4 << 20;

// Whether most cache lines of the image are never touched.
inline bool is_sparse(const Sampling& s) { return 8 * s.coords.points < pixel_count(s); }

inline Range whole_band(const Sampling& s) { return {0, s.size[s.coords.rank - 1]}; }

inline Window window_of(const Sampling& s, const Image& image, Range band, Spread spread) {
  assert(0 <= band.begin && band.begin < band.end && band.end <= whole_band(s).end);
  const int rank = s.coords.rank;
  const int64_t* stride = image.stride;
  Window window;
  window.channel_stride = image.channel_stride;
  window.batch_stride = image.batch_stride;
  window.band = band;
  window.scattered = spread == Spread::scattered;
  window.crowded = !window.scattered && s.coords.points > 8 * pixel_count(s);
  window.patchy = is_sparse(s) && 2 * s.coords.points <= kTilePoints &&
                  s.image_batch * s.channels * pixel_count(s) > kCachedValues;
  window.addressable = plane_extent(s, image) <= INT32_MAX;
  window.tap[0] = 0;
  for (int a = 0, known = 1; a < rank; ++a, known *= s.filter.taps) {
    const int64_t length = a == rank - 1 ? band.end - band.begin : s.size[a];
    window.stride[a] = s.size[a] > 1 ? stride[a] : 0;
    // An axis shorter than the window repeats its last pixel.
    for (int k = 1; k < s.filter.taps; ++k) {
      const int64_t step = smaller<int64_t>(k, length - 1) * stride[a];
      for (int i = 0; i < known; ++i) window.tap[k * known + i] = window.tap[i] + step;
    }
  }
  // Earlier points have touched all of a window but its last rows and its last slice.
  const int64_t past = larger(s.filter.taps, 2) + 1;
  const int64_t lines = rank == 1   ? 256 * stride[0]
                        : rank == 2 ? larger<int64_t>(past + 1, 6) * stride[1]
                                    : past * stride[1] + (past - 2) * stride[2];
  // Sparse or scattered points will not visit the lines further on any time soon.
  const bool dense = !is_sparse(s) && !window.scattered;
  window.ahead[0] = dense ? lines : 0;
  window.ahead[1] = dense && rank == 3 ? past * stride[2] : window.ahead[0];
  return window;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
