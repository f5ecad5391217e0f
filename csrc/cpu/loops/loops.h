// The inner loops over one located tile and one part of its channels.
#pragma once

#include <cassert>

#include "core/blend.h"
#include "cpu/locate/positions.h"
#include "cpu/simd/prefetch.h"
#include "cpu/tile/staging.h"
#include "cpu/tile/window.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// What one run of a loop works on. Only a gather across channels gets fewer than all of the tile's
// points.
template <class F>
struct TileWork : Part<F> {
  // Copying the part as a whole would stall on the narrower stores that have just built it.
  TileWork(const Tile<F>& located, const Window& shape, const Image& image, int64_t item,
           const Part<F>& part)
      : Part<F>{part.first_channel,
                part.channels,
                {part.points.begin, part.points.end},
                {part.values.data, part.values.channel_stride, part.values.point_stride}},
        tile(located),
        window(shape),
        pixels(starting_at(image, item, part.first_channel).data) {
    assert(part.channels > 0 && part.points.begin < part.points.end &&
           part.points.end <= tile.count);
  }
  const Tile<F>& tile;
  const Window& window;
  void* pixels;  // the first channel of the part, in the image
};

template <class... Arguments>
struct TileLoop {
  void (*run)(Arguments...);
  Across across;
};

// Writes the samples to `values`.
template <class F>
using Gather = TileLoop<const TileWork<F>&>;
// Adds the gradient of the positions in pixels, given that of the samples in `values`. The part
// from channel 0 starts the sum.
template <class F>
using Differentiate = TileLoop<const TileWork<F>&, Positions<F>&>;
// Adds `values` to an image of F, except for the given points.
template <class F>
using Scatter = TileLoop<const TileWork<F>&, const PointSet&>;

template <class F>
Gather<F> choose_gather(const Sampling& s, const Image& input);
template <class F>
Differentiate<F> choose_differentiate(const Sampling& s, const Image& input);
template <class F>
Scatter<F> choose_scatter(const Sampling& s, const Image& sums);

// NaN in every channel of a slot with weight makes a sample NaN however it is read. This spares the
// points in a region of missing data from being redone as loose ones.
template <class F>
PointSet without_certain_nans(const Sampling& s, DType dtype, const TileWork<F>& work,
                              const PointSet& suspects);

// Nearest: for float32, and for any type straight to the output.
Gather<float> choose_copy(const Sampling& s, const Image& input);
void copy_nearest(const Sampling& s, const Tile<float>& tile, const Window& window,
                  const Image& input, const View& output, const Span& span);

template <class F>
bool has_channel_vectors(const Sampling& s, const Image& image) {
  return image.channel_stride == 1 && s.channels >= kLanes<F> && s.channels > 4;
}

// Point i's weights in every lane, as a function of (axis, k).
template <int R, int T, class F>
GRIDWARP_INLINE auto broadcast_taps(const F (&rows)[kMaxRank][kMaxTaps][kTileRow], int i) {
  Pack<Lanes<F>, R * T> taps;
  GRIDWARP_UNROLL
  for (int j = 0; j < R * T; ++j) taps[j] = broadcast<Lanes<F>>(rows[j / T][j % T][i]);
  return [taps](int a, int k) GRIDWARP_LAMBDA { return taps[a * T + k]; };
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
