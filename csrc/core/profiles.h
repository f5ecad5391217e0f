// Filters as functions of the distance to a pixel. Antialiasing stretches them over any number of
// taps.
#pragma once

#include "core/math.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class V>
GRIDWARP_INLINE V tent(V x) {
  return larger(1 - Math<V>::abs(x), V{});
}

// Keys' cubic, factored so that whole distances give exactly 1 and 0.
template <class V>
GRIDWARP_INLINE V keys(V x, V a) {
  const V d = smaller(Math<V>::abs(x), broadcast<V>(2));
  const V to_end = d - 2;
  return (d - 1) * (d < 1 ? mul_add(mul_add(a + 2, d, broadcast<V>(-1)), d, broadcast<V>(-1))
                          : a * to_end * to_end);
}

// At its corners this is the slope on the left, which is the side that plain linear takes.
template <class V>
GRIDWARP_INLINE V tent_slope(V x) {
  const V slope = x > 0 ? broadcast<V>(-1) : broadcast<V>(1);
  return ((x > -1) & (x <= 1)) ? slope : V{};
}

template <class V>
GRIDWARP_INLINE V keys_slope(V x, V a) {
  const V d = smaller(Math<V>::abs(x), broadcast<V>(2));
  const V outwards = d < 1 ? d * (3 * (a + 2) * d - 2 * (a + 3)) : a * (d - 2) * (3 * d - 4);
  return x < 0 ? -outwards : outwards;
}

constexpr int kLanczosLobes = 3;

// sinc(x) sinc(x / 3). The formula for the sine of a triple angle leaves one sinc, of an angle
// within pi, where its series is exact to the last digit and the same on every device.
GRIDWARP_INLINE double lanczos(double x) {
  constexpr double kPi = 3.14159265358979323846;
  constexpr int kTerms = 14;
  if (Math<double>::abs(x) >= kLanczosLobes) return 0;
  const double angle_squared = (kPi / kLanczosLobes * x) * (kPi / kLanczosLobes * x);
  double sinc = 1;
  GRIDWARP_UNROLL
  for (int k = kTerms; k > 0; --k)
    sinc = 1 - sinc * (angle_squared * (1.0 / (2 * k * (2 * k + 1))));
  return sinc * sinc * (1 - 4.0 / 3 * angle_squared * sinc * sinc);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
