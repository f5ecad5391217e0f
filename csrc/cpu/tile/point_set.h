// A set of the points of one tile.
#pragma once

#include "cpu/simd/simd.h"
#include "cpu/tile/span.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

constexpr int kTilePoints = 512;

class PointSet {
 public:
  GRIDWARP_INLINE bool has(unsigned point) const {
    return (words_[point / 64] >> (point % 64)) & 1;
  }
  // The bits of the vector that starts at `first`, a multiple of its width.
  template <class V>
  GRIDWARP_INLINE uint32_t lanes(uint64_t first) const {
    if constexpr (kWidth<V> == 8) return reinterpret_cast<const uint8_t*>(words_)[first / 8];
    return (words_[first / 64] >> (first % 64)) & kAllLanes<V>;
  }
  GRIDWARP_INLINE bool empty() const {
    uint64_t any = 0;
    for (const uint64_t word : words_) any |= word;
    return any == 0;
  }

  GRIDWARP_INLINE void add(uint64_t first, uint64_t bits = 1) {
    words_[first / 64] |= bits << (first % 64);
  }
  template <class V>
  GRIDWARP_INLINE void add_lanes(uint64_t first, uint32_t bits) {
    // Unlike words, bytes do not chain each vector to the one before it.
    if constexpr (kWidth<V> == 8) {
      reinterpret_cast<uint8_t*>(words_)[first / 8] |= bits;
    } else {
      add(first, bits);
    }
  }
  GRIDWARP_INLINE void add(const PointSet& other) {
    for (int w = 0; w < kWords; ++w) words_[w] |= other.words_[w];
  }

  // The members in a range that begins at a multiple of 64.
  GRIDWARP_INLINE PointSet within(Range range) const {
    PointSet result;
    for (int64_t w = range.begin / 64; w * 64 < range.end; ++w) {
      const int64_t beyond = larger<int64_t>(w * 64 + 64 - range.end, 0);
      result.words_[w] = words_[w] << beyond >> beyond;
    }
    return result;
  }

  // Visits the members in a range that begins at a multiple of 64.
  template <class Body>
  GRIDWARP_INLINE void for_each(Range range, const Body& body) const {
    for (int w = static_cast<int>(range.begin / 64); w * int64_t{64} < range.end; ++w) {
      for (uint64_t rest = words_[w]; rest != 0; rest &= rest - 1) {
        const int point = w * 64 + __builtin_ctzll(rest);
        if (point < range.end) body(point);
      }
    }
  }
  // Calls body(first, bits) for the vectors below `count` that have members.
  template <class V, class Body>
  GRIDWARP_INLINE void for_vectors(int count, const Body& body) const {
    for (int w = 0; w * 64 < count; ++w) {
      for (uint64_t rest = words_[w]; rest != 0;) {
        const int shift = __builtin_ctzll(rest) & -kWidth<V>;
        if (w * 64 + shift < count) body(w * 64 + shift, (rest >> shift) & kAllLanes<V>);
        rest &= ~(uint64_t{kAllLanes<V>} << shift);
      }
    }
  }

 private:
  static constexpr int kWords = kTilePoints / 64;
  uint64_t words_[kWords] = {};
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
