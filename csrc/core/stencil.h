// One point at a time, tap by tap: what a CUDA thread does, and the CPU's exact path.
#pragma once

#include "core/axis.h"
#include "core/blend.h"
#include "core/source.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// The constants that take a point to its taps, with weights in F.
template <class F>
struct Geometry {
  Coordinates coords;
  Axis<F> axes[kMaxRank];
  Units<float> float_units[kMaxRank];
  Lattice<float> float_lattice;
  Units<F> units[kMaxRank];
  Lattice<F> lattice;
  bool float_coordinates;

  template <int R, class I>
  GRIDWARP_INLINE Pack<F, R> pixel_position(int64_t item, I point) const {
    Pack<F, R> pixel;
    if (std::is_same_v<F, float> || float_coordinates) {
      const auto position = position_of<R>(coords, float_lattice, item, point);
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) pixel[a] = float_units[a].to_pixel(position[a]);
    } else {
      const auto position = position_of<R>(coords, lattice, item, point);
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) pixel[a] = units[a].to_pixel(position[a]);
    }
    return pixel;
  }
};

template <class F>
Geometry<F> geometry_of(const Sampling& s) {
  Geometry<F> geometry{};
  geometry.coords = s.coords;
  geometry.float_lattice = lattice_of<float>(s.coords);
  geometry.lattice = lattice_of<F>(s.coords);
  geometry.float_coordinates = !has_double_coordinates(s.coords);
  for (int a = 0; a < s.coords.rank; ++a) {
    geometry.axes[a] = axis_of<F>(s, a);
    geometry.float_units[a] = units_of<float>(s, a);
    geometry.units[a] = units_of<F>(s, a);
  }
  return geometry;
}

template <int R, int T, class F>
struct Stencil {
  static constexpr int kTaps = power(T, R);

  int32_t index[R][T];  // negative when dropped
  Pack<F, T> weight[R], slope[R];
  F fill_weight;
  Pack<F, R> fill_slope;

  template <class I>
  GRIDWARP_INLINE Stencil(const Geometry<F>& geometry, int64_t item, I point) {
    const auto pixel = geometry.template pixel_position<R>(item, point);
    F total = 1;
    F unfilled = 1;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) fill_slope[a] = -1;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const Axis<F>& axis = geometry.axes[a];
      const auto taps = find_taps<T>(pixel[a], axis);
      weight[a] = tap_weights<T>(taps.fraction, taps.direction, axis, 0);
      slope[a] = tap_weights<T>(taps.fraction, taps.direction, axis, 1);
      GRIDWARP_UNROLL
      for (int k = 0; k < T; ++k) {
        index[a][k] = static_cast<int32_t>(taps.index[k] <= axis.last ? taps.index[k] : F{-1});
      }
      const F share = unfilled_weight(taps, weight[a], axis, 0);
      total *= total_weight(axis, 0);
      unfilled *= share;
      GRIDWARP_UNROLL
      for (int b = 0; b < R; ++b) {
        fill_slope[b] *= b == a ? unfilled_weight(taps, slope[a], axis, 1) : share;
      }
    }
    fill_weight = total - unfilled;
  }

  GRIDWARP_INLINE bool is_inside(int tap) const {
    int32_t signs = 0;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) signs |= index[a][digit_of<T>(tap, a)];
    return signs >= 0;
  }

  template <class I>
  GRIDWARP_INLINE I offset(int tap, const Image& image) const {
    I sum = 0;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      sum += index[a][digit_of<T>(tap, a)] * static_cast<I>(image.stride[a]);
    }
    return sum;
  }

  GRIDWARP_INLINE F tap_weight(int tap) const {
    F product = weight[R - 1][digit_of<T>(tap, R - 1)];
    GRIDWARP_UNROLL
    for (int a = R - 2; a >= 0; --a) product *= weight[a][digit_of<T>(tap, a)];
    return product;
  }

  // read(tap) gives N channels, and is called only for taps inside the image.
  template <int N, class Read>
  GRIDWARP_INLINE Pack<F, N> gather(const Read& read) const {
    return blend<R - 1, 0, T, F, N>(
        [&](int a, int k) GRIDWARP_LAMBDA { return weight[a][k]; },
        [&](int tap) GRIDWARP_LAMBDA { return is_inside(tap) ? read(tap) : Pack<F, N>{}; });
  }

  // Adds the gradient in pixels, given the output gradient's products with a tap and the fill.
  template <class Dot>
  GRIDWARP_INLINE void add_gradient(const Dot& dot, F fill_dot, Pack<F, R>& gradient) const {
    const auto slopes = blend_slopes<R - 1, T, F>(
        [&](int a, int k) GRIDWARP_LAMBDA { return weight[a][k]; },
        [&](int a, int k) GRIDWARP_LAMBDA { return slope[a][k]; },
        [&](int tap) GRIDWARP_LAMBDA { return is_inside(tap) ? dot(tap) : F{}; });
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) gradient[a] += add_fill(slopes[a], fill_slope[a], fill_dot);
  }
};

// Calls body(Constant<rank>, Constant<taps>).
template <int... TapCounts, class Body>
void with_stencil_shape(const Sampling& s, const Body& body) {
  with_constant<1, 2, 3>(s.coords.rank, [&](auto rank) {
    with_constant<TapCounts...>(s.taps, [&](auto taps) { body(rank, taps); });
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
