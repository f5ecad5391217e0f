// Software prefetch. Windows wander between rows, which the hardware's prefetchers do not follow,
// and the kernels are too long for out-of-order execution to overlap their cache misses.
#pragma once

#include "cpu/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

constexpr int kCacheLine = 64;
// For the values of consecutive points, in elements.
constexpr int kStreamAhead = 128;

// The address may lie outside any tensor, so it is formed as an integer.
template <class S>
GRIDWARP_INLINE void prefetch(const S* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(S);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
  // GCC deletes a call or a loop that does nothing but prefetch.
  asm volatile("");
}

// For kernels across points. Call it before the N points from i.
template <int R, int T, int N, class S, class F>
GRIDWARP_INLINE void prefetch_rows(const S* plane, const Tile<F>& tile, const Window& window,
                                   int i) {
  constexpr int kDistance = 32;
  if (!tile.scattered) [[likely]] {
    prefetch(plane + tile.offset[i], window.ahead[0]);
    if (T == 4) prefetch(plane + tile.offset[i + N / 2], window.ahead[0]);
    if (R == 3) prefetch(plane + tile.offset[i], window.ahead[1]);
    return;
  }
  for (int j = i + kDistance; j < smaller(i + kDistance + N, tile.count); ++j) {
    for_each_tap<R - 1, 1, T>(
        [&](int row) GRIDWARP_LAMBDA { prefetch(plane + tile.offset[j], window.tap[row * T]); });
  }
}

// Asks for the first plane's pixels of a whole tile.
template <class F>
GRIDWARP_INLINE void prefetch_tile(const Sampling& s, const Image& image, const Tile<F>& tile,
                                   const Window& window) {
  const int64_t bytes = element_bytes(image.dtype);
  const int64_t last = window.tap[power(s.taps, s.coords.rank) - 1];
  const auto* plane = static_cast<const char*>(image.data);
  for (int i = 0; i < tile.count; i += 2) {
    prefetch(plane, tile.offset[i] * bytes);
    prefetch(plane, (tile.offset[i] + last) * bytes);
  }
}

// For kernels across channels. Call it before point i.
template <int R, int T, class S, class F>
GRIDWARP_INLINE void prefetch_pixels(const S* image, const Tile<F>& tile, const Window& window,
                                     int channels, int i) {
  constexpr int kDistance = 8;
  if (i + kDistance >= tile.count) return;
  const S* first = image + tile.offset[i + kDistance];
  const int bytes = channels * static_cast<int>(sizeof(S));
  const auto request = [&](int tap) GRIDWARP_LAMBDA {
    const char* pixel = reinterpret_cast<const char*>(first + window.tap[tap]);
    for (int at = 0; at < bytes; at += kCacheLine) prefetch(pixel, at);
  };
  if (tile.scattered) {
    for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA {
      request(tap);
      if (tap % T == T - 1) prefetch(first + window.tap[tap], channels - 1);
    });
  } else {
    for_each_tap<R - 1, 1, T>([&](int row) GRIDWARP_LAMBDA {
      if (R == 1 || row % T == T - 1) request(row * T + T - 1);
    });
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
