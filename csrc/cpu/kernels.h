// The inner loops over one located tile and one block of channels.
#pragma once

#include "cpu/block.h"
#include "cpu/positions.h"
#include "cpu/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// `pixels` is the block's first channel in the image.
template <class F>
struct TileWork {
  const Tile<F>& tile;
  const Window& window;
  void* pixels;
  int channels;
  Block<F> values;
};

template <class... Arguments>
struct TileKernel {
  void (*run)(Arguments...);
  Across across;
};

// Writes the samples to `values`.
template <class F>
using Gather = TileKernel<TileWork<F>>;
// Adds the gradient of the positions in pixels, given that of the samples in `values`.
template <class F>
using Differentiate = TileKernel<TileWork<F>, Positions<F>&>;
// Adds `values` to an image of F, except for the given points.
template <class F>
using Scatter = TileKernel<TileWork<F>, const PointSet&>;

template <class F>
Gather<F> choose_gather(const Sampling& s, const Image& input);
template <class F>
Differentiate<F> choose_differentiate(const Sampling& s, const Image& input);
template <class F>
Scatter<F> choose_scatter(const Sampling& s, const Image& sums);

// Nearest copies bits, straight to the output.
void copy_nearest(const Sampling& s, const Tile<float>& tile, const Window& window,
                  const Image& input, const View& output, Span span);

template <class F>
bool has_channel_vectors(const Sampling& s, const Image& image) {
  return image.channel_stride == 1 && s.channels >= kLanes<F> && s.channels > 4;
}

// Point i's weights or slopes in every lane, as a function of (axis, k).
template <int R, int T, class F>
GRIDWARP_INLINE auto broadcast_taps(const F (&rows)[kMaxRank][kMaxTaps][kTileRow], int i) {
  Pack<Lanes<F>, R * T> taps;
  GRIDWARP_UNROLL
  for (int j = 0; j < R * T; ++j) taps[j] = splat<Lanes<F>>(rows[j / T][j % T][i]);
  return [taps](int a, int k) GRIDWARP_LAMBDA { return taps[a * T + k]; };
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
