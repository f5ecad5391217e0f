// The unit of CPU work: consecutive points, located once and then used for every channel.
//
// Note [Windows]: a point reads a window of T pixels per axis that always lies inside the image,
// so the kernels need one offset per point, and no bounds checks or masks. Near an edge the window
// slides inwards and the weights move with it; a slot that no tap lands on gets weight zero. That
// is right unless such a slot holds inf or NaN, so edge points with a non-finite result are redone
// by the exact path. So are the points that no window describes: those whose taps wrap around.
#pragma once

#include "core/blend.h"
#include "core/layout.h"
#include "cpu/exact.h"
#include "cpu/simd.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

constexpr int kTilePoints = 512;
// Room for a last partial vector. It also keeps rows out of each other's cache sets.
constexpr int kTileRow = kTilePoints + kMaxLanes;

class PointSet {
 public:
  // The bits of the vector that starts at `first`.
  template <class V>
  GRIDWARP_INLINE uint32_t lanes(unsigned first) const {
    if constexpr (kWidth<V> == 8) return reinterpret_cast<const uint8_t*>(words_)[first / 8];
    return (words_[first / 64] >> (first % 64)) & kAllLanes<V>;
  }
  // The same where `first` is no multiple of the width.
  template <class V>
  GRIDWARP_INLINE uint32_t any_lanes(unsigned first) const {
    uint32_t bits = 0;
    memcpy(&bits, reinterpret_cast<const char*>(words_) + first / 8, sizeof(bits));
    return (bits >> (first % 8)) & kAllLanes<V>;
  }
  template <class V>
  GRIDWARP_INLINE void add_lanes(unsigned first, uint32_t bits) {
    // Unlike words, bytes do not chain each vector to the one before it.
    if constexpr (kWidth<V> == 8) {
      reinterpret_cast<uint8_t*>(words_)[first / 8] |= bits;
    } else {
      add(first, bits);
    }
  }
  GRIDWARP_INLINE bool has(unsigned point) const {
    return (words_[point / 64] >> (point % 64)) & 1;
  }
  GRIDWARP_INLINE void add(unsigned first, uint64_t bits = 1) {
    words_[first / 64] |= bits << (first % 64);
  }
  GRIDWARP_INLINE bool empty() const {
    uint64_t any = 0;
    for (const uint64_t word : words_) any |= word;
    return any == 0;
  }
  GRIDWARP_INLINE PointSet operator|(PointSet other) const {
    for (int w = 0; w < kWords; ++w) other.words_[w] |= words_[w];
    return other;
  }
  GRIDWARP_INLINE PointSet without(PointSet other) const {
    for (int w = 0; w < kWords; ++w) other.words_[w] = words_[w] & ~other.words_[w];
    return other;
  }
  // Visits the members below `count`.
  template <class Body>
  GRIDWARP_INLINE void for_each(int count, const Body& body) const {
    for (int w = 0; w * 64 < count; ++w) {
      for (uint64_t rest = words_[w]; rest != 0; rest &= rest - 1) {
        const int point = w * 64 + __builtin_ctzll(rest);
        if (point < count) body(point);
      }
    }
  }

 private:
  static constexpr int kWords = kTilePoints / 64;
  uint64_t words_[kWords + 1] = {};  // any_lanes() reads a little past the last point
};

// How consecutive points move through the image.
enum class Spread : uint8_t { along_rows, slanted, scattered };

// `count` points from point `first` of `item`. With several `items`, it holds all points of each.
struct Span {
  int64_t item, first;
  int count, items;

  int points_per_item() const { return items == 1 ? count : count / items; }
};

template <class F>
struct Tile {
  alignas(64) int32_t offset[kTileRow];  // of the window from the first item's plane
  F weight[kMaxRank][kMaxTaps][kTileRow];
  F slope[kMaxRank][kMaxTaps][kTileRow];  // only for the coordinates' gradient
  F fill_weight[kTileRow];                // only with a fill
  int count;
  bool scattered;    // consecutive points lie far apart
  PointSet edge;     // the window has an unused slot
  PointSet skipped;  // kernels give zero: wholly outside, past `count`, or in `exact`
  PointSet exact;
};

// The part of an image that windows may cover, and their shape in memory.
struct Window {
  int64_t tap[power(kMaxTaps, kMaxRank)];  // offsets from the window's first pixel
  int64_t stride[kMaxRank];
  int64_t channel_stride, batch_stride;
  int64_t ahead[2];  // offsets to where a smooth warp will be in a few lines, and a few slices
  Range band;        // along the outermost axis
  bool addressable;  // by 32-bit offsets; if not, every point is exact
};

inline Range whole_band(const Sampling& s) { return {0, s.size[s.coords.rank - 1]}; }

inline Window window_of(const Sampling& s, const Image& image, Range band) {
  Window window;
  window.channel_stride = image.channel_stride;
  window.batch_stride = image.batch_stride;
  window.band = band;
  window.addressable = plane_extent(s, image) <= INT32_MAX;
  window.tap[0] = 0;
  for (int a = 0, known = 1; a < s.coords.rank; ++a, known *= s.taps) {
    const int64_t length = a == s.coords.rank - 1 ? band.end - band.begin : s.size[a];
    window.stride[a] = s.size[a] > 1 ? image.stride[a] : 0;
    // An axis shorter than the window repeats its last pixel.
    for (int k = 1; k < s.taps; ++k) {
      const int64_t step = smaller<int64_t>(k, length - 1) * image.stride[a];
      for (int i = 0; i < known; ++i) window.tap[k * known + i] = window.tap[i] + step;
    }
  }
  // With few points, the lines further on will not be visited.
  const int64_t lead = 8 * s.coords.points >= pixel_count(s) ? 1 : 0;
  window.ahead[0] = lead * (s.coords.rank == 1 ? 256 * image.stride[0] : 8 * image.stride[1]);
  window.ahead[1] = window.ahead[0] + lead * 2 * image.stride[2];
  return window;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
