// A number with its derivative. A formula that is given Dual{x, 1} returns its own slope at x, and
// with a Dual of Duals also its second derivative.
#pragma once

#include "core/math.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class V, class Mask>
GRIDWARP_INLINE V where(Mask mask, V a, V b) {
  return mask ? a : b;
}

template <class V>
struct Dual {
  using Q = typename Math<V>::Scalar;
  V value, slope;

  GRIDWARP_INLINE Dual operator-() const { return {-value, -slope}; }
  GRIDWARP_INLINE Dual operator+(Dual b) const { return {value + b.value, slope + b.slope}; }
  GRIDWARP_INLINE Dual operator-(Dual b) const { return {value - b.value, slope - b.slope}; }
  GRIDWARP_INLINE Dual operator*(Dual b) const {
    return {value * b.value, mul_add(slope, b.value, value * b.slope)};
  }
  GRIDWARP_INLINE Dual operator/(Dual b) const {
    return {value / b.value, (slope - value / b.value * b.slope) / b.value};
  }
  GRIDWARP_INLINE Dual operator+(Q b) const { return {value + b, slope}; }
  GRIDWARP_INLINE Dual operator-(Q b) const { return {value - b, slope}; }
  GRIDWARP_INLINE auto operator<(Q b) const { return value < b; }
  friend GRIDWARP_INLINE Dual operator-(Q a, Dual b) { return {a - b.value, -b.slope}; }
  friend GRIDWARP_INLINE Dual operator*(Q a, Dual b) { return {a * b.value, a * b.slope}; }
};

template <class V, class Mask>
GRIDWARP_INLINE Dual<V> where(Mask mask, Dual<V> a, Dual<V> b) {
  return {where(mask, a.value, b.value), where(mask, a.slope, b.slope)};
}

template <class V>
struct Math<Dual<V>> {
  using Scalar = typename Math<V>::Scalar;
  static GRIDWARP_INLINE Dual<V> mul_add(Dual<V> a, Dual<V> b, Dual<V> c) { return a * b + c; }
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
