// Software prefetch. Windows wander between rows, which the hardware's prefetchers do not follow,
// and the kernels are too long for out-of-order execution to overlap their cache misses.
#pragma once

#include "cpu/simd/memory.h"
#include "cpu/tile/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

constexpr int kCacheLine = 64;
// For the values of consecutive points, in elements.
constexpr int kStreamAhead = 128;

// The address may lie outside any tensor, so it is formed as an integer.
template <class S>
GRIDWARP_INLINE const S* displaced(const S* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(S);
  return reinterpret_cast<const S*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class S>
GRIDWARP_INLINE void prefetch(const S* base, int64_t offset) {
  __builtin_prefetch(displaced(base, offset));
  // GCC deletes a call or a loop that does nothing but prefetch.
  asm volatile("");
}

// For kernels across points: asks for the pixels that a smooth warp will soon reach.
template <int R, int T, class S>
class Lookahead {
 public:
  GRIDWARP_INLINE Lookahead(const S* plane, const Window& window)
      : lines_(opaque(displaced(plane, window.ahead[0]))),
        slices_(opaque(displaced(plane, window.ahead[1]))) {}

  template <int N>
  GRIDWARP_INLINE void request(const Pack<int64_t, N>& offsets) const {
    prefetch(lines_, offsets[0]);
    if (T == 4) prefetch(lines_, offsets[N / 2]);
    if (R == 3) prefetch(slices_, offsets[0]);
  }

 private:
  const S *lines_, *slices_;
};

// Small patches are over too soon for a lookahead, so a whole tile's are asked for at once.
template <int R, int T, class S, class F>
GRIDWARP_INLINE void prefetch_patches(const S* plane, const Tile<F>& tile, const Window& window) {
  if (!window.patchy) return;
  const S* last_tap = plane + window.tap[power(T, R) - 1];
  for (int i = 0; i < tile.count; i += 4) {
    prefetch(plane, tile.offset[i]);
    prefetch(last_tap, tile.offset[i]);
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
