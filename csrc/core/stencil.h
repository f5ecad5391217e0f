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
  bool non_finite_fill;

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
  geometry.non_finite_fill = s.non_finite_fill;
  for (int a = 0; a < s.coords.rank; ++a) {
    geometry.axes[a] = axis_of<F>(s, a);
    geometry.float_units[a] = units_of<float>(s, a);
    geometry.units[a] = units_of<F>(s, a);
  }
  return geometry;
}

// What one axis contributes to the decisions about the whole point.
template <class F>
struct AxisSummary {
  // The sum of the weights, and how much of them and of their slopes goes to pixels, not the fill.
  F total = 1, unfilled = 1, unfilled_slope = 0;
  bool still = false;  // the padded position does not move with the coordinate
  bool reaches_fill = false;
  bool differentiated = false;
};

template <int T, class F>
struct AxisStencil {
  int32_t index[T];  // negative when dropped
  Pack<F, T> weight, slope;
  AxisSummary<F> summary;
};

template <int T, class F>
GRIDWARP_INLINE AxisStencil<T, F> axis_stencil(F pixel, const Axis<F>& axis) {
  const auto taps = find_taps<T>(pixel, axis);
  AxisStencil<T, F> stencil;
  stencil.weight = tap_weights(taps, axis, 0);
  stencil.slope = tap_weights(taps, axis, 1);
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    stencil.index[k] = static_cast<int32_t>(taps.index[k] <= axis.last ? taps.index[k] : F{-1});
  }
  stencil.summary = {total_weight(axis, 0),
                     unfilled_weight(taps, stencil.weight, axis, 0),
                     unfilled_weight(taps, stencil.slope, axis, 1),
                     taps.direction == 0,
                     axis.padding.fills && drops_a_tap(taps, axis),
                     axis.order > 0};
  return stencil;
}

// What the axes of a point decide together.
template <int R, class F>
struct PointSummary {
  F fill_weight;
  Pack<F, R> fill_slope;
  // The gradient along these axes is zero. It must be set so: a zero slope times NaN data is NaN.
  Pack<bool, R> still;
};

// Drops every tap of a derivative that is zero by definition.
template <int R, int T, class F>
GRIDWARP_INLINE PointSummary<R, F> combine_axes(AxisStencil<T, F> (&axes)[R],
                                                bool non_finite_fill) {
  PointSummary<R, F> point;
  F total = 1;
  F unfilled = 1;
  bool masked = false;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) point.fill_slope[a] = -1;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    const AxisSummary<F>& summary = axes[a].summary;
    total *= summary.total;
    unfilled *= summary.unfilled;
    masked |= non_finite_fill && summary.reaches_fill;
    GRIDWARP_UNROLL
    for (int b = 0; b < R; ++b)
      point.fill_slope[b] *= b == a ? summary.unfilled_slope : summary.unfilled;
  }
  bool vanishes = false;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    vanishes |= axes[a].summary.differentiated && (masked || axes[a].summary.still);
  }
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) point.still[a] = masked || vanishes || axes[a].summary.still;
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) axes[0].index[k] = vanishes ? -1 : axes[0].index[k];
  point.fill_weight = vanishes ? 0 : total - unfilled;
  return point;
}

// A point with its rank and tap count known at compile time, so that it stays in registers.
template <int R, int T, class F>
struct Stencil {
  AxisStencil<T, F> axes[R];
  PointSummary<R, F> summary;

  template <class I>
  GRIDWARP_INLINE Stencil(const Geometry<F>& geometry, int64_t item, I point) {
    const auto pixel = geometry.template pixel_position<R>(item, point);
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) axes[a] = axis_stencil<T>(pixel[a], geometry.axes[a]);
    summary = combine_axes(axes, geometry.non_finite_fill);
  }

  GRIDWARP_INLINE bool is_inside(int tap) const {
    int32_t signs = 0;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) signs |= axes[a].index[digit_of<T>(tap, a)];
    return signs >= 0;
  }

  template <class I>
  GRIDWARP_INLINE I offset(int tap, const Image& image) const {
    I sum = 0;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      sum += axes[a].index[digit_of<T>(tap, a)] * static_cast<I>(image.stride[a]);
    }
    return sum;
  }

  GRIDWARP_INLINE F tap_weight(int tap) const {
    F product = axes[R - 1].weight[digit_of<T>(tap, R - 1)];
    GRIDWARP_UNROLL
    for (int a = R - 2; a >= 0; --a) product *= axes[a].weight[digit_of<T>(tap, a)];
    return product;
  }

  // read(tap) gives N channels, and is called only for taps inside the image.
  template <int N, class Read>
  GRIDWARP_INLINE Pack<F, N> gather(const Read& read) const {
    return blend<R - 1, 0, T, F, N>(
        [&](int a, int k) GRIDWARP_LAMBDA { return axes[a].weight[k]; },
        [&](int tap) GRIDWARP_LAMBDA { return is_inside(tap) ? read(tap) : Pack<F, N>{}; });
  }

  // Adds the gradient in pixels, given the output gradient's products with a tap and the fill.
  // The caller then zeroes the axes that are `still`.
  template <class Dot>
  GRIDWARP_INLINE void add_gradient(const Dot& dot, F fill_dot, Pack<F, R>& gradient) const {
    const auto slopes = blend_slopes<R - 1, T, F>(
        [&](int a, int k) GRIDWARP_LAMBDA { return axes[a].weight[k]; },
        [&](int a, int k) GRIDWARP_LAMBDA { return axes[a].slope[k]; },
        [&](int tap) GRIDWARP_LAMBDA { return is_inside(tap) ? dot(tap) : F{}; });
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) gradient[a] += add_fill(slopes[a], summary.fill_slope[a], fill_dot);
  }
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
