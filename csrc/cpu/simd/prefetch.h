// Software prefetch. Windows wander between rows, which the hardware's prefetchers do not follow,
// and the loops are too long for out-of-order execution to overlap their cache misses.
#pragma once

#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// How many elements ahead to ask for values that are read or written in order.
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

// Only as far as the second-level cache, which can wait for more lines at once than the first. This
// suits a burst of requests, or lines that compete for the same places in the first level.
template <class S>
GRIDWARP_INLINE void prefetch_many(const S* base, int64_t offset) {
  __builtin_prefetch(displaced(base, offset), 0, 2);
  asm volatile("");
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
