// Planar images with many channels are sampled, and their gradients summed, in a channels-last
// copy.
#pragma once

#include <cassert>

#include "cpu/plan/waves.h"
#include "cpu/tile/block.h"
#include "cpu/tile/span.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Compares costs per channel, fitted to timings of random shapes. `row_cost` is that of one row of
// a window in place.
template <class F>
bool worth_repacking(const Sampling& s, const Image& image, Spread spread, double row_cost) {
  if (s.channels < kLeastWaveChannels<F> || image.channel_stride == 1 || !is_flat(s, image) ||
      pixel_count(s) * s.channels > INT32_MAX) {
    return false;
  }
  const double rows = power(s.filter.taps, s.coords.rank - 1);
  const auto points = static_cast<double>(s.batch * s.coords.points);
  const auto pixels = static_cast<double>(s.image_batch * pixel_count(s));
  // Points whose taps wrap around are loose, which costs far more in planes than in wide pixels.
  double loose = 0;
  for (int a = 0; a < s.coords.rank; ++a) {
    if (s.padding[a].wraps) loose += (s.filter.taps - 1) / static_cast<double>(s.size[a]);
  }
  const double in_place =
      points * rows * (row_cost + (spread == Spread::scattered ? 1 : 0) + 3 * smaller(loose, 1.0));
  const double share = 1.0 / static_cast<double>(s.channels);  // of what all channels pay once
  const double repacked =
      0.5 * pixels + points * (0.45 + 0.05 * rows * s.filter.taps) * (1 + 8 * share) + 1500 * share;
  return repacked < in_place;
}

// Calls move(stored, copy, pixels) on matching stretches of a flat image and its copy in F.
template <class F, class Move>
void for_stretches(const Sampling& s, const Image& stored, const Image& copy, Runtime& runtime,
                   const Move& move) {
  const int64_t pixels = pixel_count(s);
  const int64_t step =
      larger<int64_t>(64, 2048 / s.channels / kFloatsPerCacheLine * kFloatsPerCacheLine);
  const int64_t stretches = ceil_div(pixels, step);
  const int workers = workers_for(runtime, s.image_batch * s.channels * pixels / 4);
  parallel_ranges(runtime, workers, s.image_batch * stretches, [&](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      const int64_t first = i % stretches * step;
      move(starting_at(as_view(stored), i / stretches, 0, first),
           block_of<F>(starting_at(as_view(copy), i / stretches, 0, first)),
           smaller(step, pixels - first));
    }
  });
}

template <class F>
Image repack(const Sampling& s, const Image& image, F* scratch, Runtime& runtime) {
  GRIDWARP_PATH("repack: the input");
  assert(is_flat(s, image));
  const Image copy = dense_image(s, scratch, kDTypeOf<F>, true);
  for_stretches<F>(s, image, copy, runtime, [&](const View& from, Block<F> to, int64_t pixels) {
    read_block(from, to, s.channels, pixels);
  });
  return copy;
}

template <class F>
void unpack(const Sampling& s, const Image& copy, const Image& image, Runtime& runtime) {
  GRIDWARP_PATH("repack: the sums");
  assert(is_flat(s, image));
  for_stretches<F>(s, image, copy, runtime, [&](const View& to, Block<F> from, int64_t pixels) {
    write_block(from, to, s.channels, pixels);
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
