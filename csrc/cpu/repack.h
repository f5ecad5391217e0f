// Planar images with many channels are sampled, and their gradients summed, in a channels-last
// copy. It holds a few items at a time, a wave, so that it is still in cache when it is used.
#pragma once

#include "cpu/block.h"
#include "cpu/locate.h"
#include "cpu/schedule.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

constexpr int64_t kWaveBytesPerThread = 2 << 20;

// Compares estimated cycles per channel. `row_cycles` is the cost of one row of a window in place.
template <class F>
bool worth_repacking(const Sampling& s, const Image& image, Spread spread, double row_cycles) {
  if (s.channels < larger(kLanes<F>, 8) || image.channel_stride == 1 || !is_flat(s, image) ||
      pixel_count(s) * s.channels > INT32_MAX) {
    return false;
  }
  const double rows = power(s.taps, s.coords.rank - 1);
  const auto points = static_cast<double>(s.batch * s.coords.points);
  const auto pixels = static_cast<double>(s.image_batch * pixel_count(s));
  const double in_place = points * rows * (row_cycles + (spread == Spread::scattered ? 2 : 0));
  const double repacked = 0.5 * pixels + points * (0.45 + 0.1 * rows * s.taps);
  return repacked < in_place;
}

template <class F>
int64_t items_per_wave(const Sampling& s, const Runtime& runtime) {
  const int64_t item_bytes = pixel_count(s) * s.channels * static_cast<int64_t>(sizeof(F));
  return clamp<int64_t>(runtime.processors * larger<int64_t>(1, kWaveBytesPerThread / item_bytes),
                        1, s.image_batch);
}

// Calls body(wave, first_item) with the sampling of each wave of at most `items` images.
template <class Body>
void for_waves(const Sampling& s, int64_t items, const Body& body) {
  if (items == s.image_batch) return body(s, 0);
  for (int64_t first = 0; first < s.batch; first += items) {
    Sampling wave = s;
    wave.batch = wave.image_batch = smaller(items, s.batch - first);
    wave.coords.batch = smaller(s.coords.batch, wave.batch);
    wave.coords.view = starting_at(s.coords.view, first, 0, 0);
    body(wave, first);
  }
}

// Calls move(stored, copy, pixels) on matching parts of a flat image and its copy in F.
template <class F, class Move>
void for_copy_parts(const Sampling& s, const Image& stored, const Image& copy, Runtime& runtime,
                    const Move& move) {
  const int64_t pixels = pixel_count(s);
  const int64_t step = larger<int64_t>(64, 8192 / s.channels / kMaxLanes * kMaxLanes);
  const int64_t parts = ceil_div(pixels, step);
  const int workers = workers_for(runtime, s.image_batch * s.channels * pixels / 4);
  parallel_ranges(runtime, workers, s.image_batch * parts, [&](Range range) {
    for (int64_t i = range.begin; i < range.end; ++i) {
      const int64_t first = i % parts * step;
      move(starting_at(as_view(stored), i / parts, 0, first),
           block_of<F>(starting_at(as_view(copy), i / parts, 0, first)),
           smaller(step, pixels - first));
    }
  });
}

template <class F>
Image repack(const Sampling& s, const Image& image, F* scratch, Runtime& runtime) {
  const Image copy = dense_image(s, scratch, kDTypeOf<F>, true);
  for_copy_parts<F>(s, image, copy, runtime, [&](const View& from, Block<F> to, int64_t pixels) {
    read_block(from, to, s.channels, pixels);
  });
  return copy;
}

template <class F>
void unpack(const Sampling& s, const Image& copy, const Image& image, Runtime& runtime) {
  for_copy_parts<F>(s, image, copy, runtime, [&](const View& to, Block<F> from, int64_t pixels) {
    write_block(from, to, s.channels, pixels);
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
