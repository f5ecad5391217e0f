// The weighted sum over a point's taps, innermost axis first. See Note [One rounding everywhere].
//
// A tap's number has one base-T digit per axis, the innermost axis last.
#pragma once

#include "core/math.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <int T>
GRIDWARP_INLINE constexpr int digit_of(int tap, int axis) {
  // Not power(): nvcc unrolls its loop too late to keep the arrays that this indexes in registers.
  const unsigned place = axis == 0 ? 1 : axis == 1 ? T : T * T;
  return static_cast<int>(tap / place % T);
}

// Calls body(k) for each tap of an axis. Unrolling all 64 taps of a tricubic only bloats the code.
template <int Axis, int T, class Body>
GRIDWARP_INLINE void for_taps(const Body& body) {
  if constexpr (Axis == 2 && T > 2) {
    GRIDWARP_NO_UNROLL
    for (int k = 0; k < T; ++k) body(k);
  } else {
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) body(k);
  }
}

// Calls body(tap) for each combination of the axes Top down to Bottom.
template <int Top, int Bottom, int T, class Body>
GRIDWARP_INLINE void for_each_tap(const Body& body, int tap = 0) {
  if constexpr (Top < Bottom) {
    body(tap);
  } else {
    for_taps<Top, T>([&](int k)
                         GRIDWARP_LAMBDA { for_each_tap<Top - 1, Bottom, T>(body, tap * T + k); });
  }
}

// Sums axes Top down to Bottom. weight(axis, k) is a V, and leaf(tap) a Pack<V, N>.
template <int Top, int Bottom, int T, class V, int N, class Weight, class Leaf>
GRIDWARP_INLINE Pack<V, N> blend(const Weight& weight, const Leaf& leaf, int tap = 0) {
  if constexpr (Top < Bottom) {
    return leaf(tap);
  } else {
    Pack<V, N> sum{};
    for_taps<Top, T>([&](int k) GRIDWARP_LAMBDA {
      const auto inner = blend<Top - 1, Bottom, T, V, N>(weight, leaf, tap * T + k);
      const V w = weight(Top, k);
      GRIDWARP_UNROLL
      for (int i = 0; i < N; ++i) sum[i] = mul_add(w, inner[i], sum[i]);
    });
    return sum;
  }
}

// The sum's derivative along each of the axes 0 to Top, followed by the sum. slope(axis, k) is
// the derivative of weight(axis, k), and leaf(tap) a V.
template <int Top, int T, class V, class Weight, class Slope, class Leaf>
GRIDWARP_INLINE Pack<V, Top + 2> blend_slopes(const Weight& weight, const Slope& slope,
                                              const Leaf& leaf, int tap = 0) {
  if constexpr (Top < 0) {
    return {leaf(tap)};
  } else {
    Pack<V, Top + 2> sum{};
    for_taps<Top, T>([&](int k) GRIDWARP_LAMBDA {
      const auto inner = blend_slopes<Top - 1, T, V>(weight, slope, leaf, tap * T + k);
      const V w = weight(Top, k);
      GRIDWARP_UNROLL
      for (int a = 0; a < Top; ++a) sum[a] = mul_add(w, inner[a], sum[a]);
      sum[Top] = mul_add(slope(Top, k), inner[Top], sum[Top]);
      sum[Top + 1] = mul_add(w, inner[Top], sum[Top + 1]);
    });
    return sum;
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
