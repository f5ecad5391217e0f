// One point at a time, tap by tap: what a CUDA thread does.
#pragma once

#include "core/axis.h"
#include "core/blend.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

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
  // Slopes sum to zero. Saying so saves a CUDA thread a register.
  if constexpr (T == 2) stencil.slope[0] = -stencil.slope[1];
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
  if (axis.has_extent && !axis.is_within_extent(pixel)) {
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) stencil.index[k] = -1;
    stencil.summary.unfilled = stencil.summary.unfilled_slope = 0;
  }
  return stencil;
}

// The same at a fraction of the cost, for plain weights where all taps lie inside without padding.
template <int T, class F>
GRIDWARP_INLINE AxisStencil<T, F> interior_stencil(F pixel, const Axis<F>& axis) {
  const F whole = axis.template anchor_of<T>(pixel);
  const auto centre = static_cast<int32_t>(kPadsPosition<T> ? whole : whole + axis.margin);
  AxisStencil<T, F> stencil;
  stencil.weight = filter_weights<T>(axis.filter_code, pixel - whole, 0, axis.cubic_a);
  stencil.slope = filter_weights<T>(axis.filter_code, pixel - whole, 1, axis.cubic_a);
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) stencil.index[k] = centre + kFirstTap<T> + k;
  return stencil;
}

// axis_stencil() for a tap count that is known only at run time. The spare taps are dropped.
template <int T = 1, class F>
GRIDWARP_INLINE AxisStencil<kMaxTaps, F> any_axis_stencil(int taps, F pixel, const Axis<F>& axis) {
  if constexpr (T < kMaxTaps) {
    if (taps != T) return any_axis_stencil<kNextTaps<T>>(taps, pixel, axis);
  }
  const auto own = axis_stencil<T>(pixel, axis);
  AxisStencil<kMaxTaps, F> stencil;
  GRIDWARP_UNROLL
  for (int k = 0; k < kMaxTaps; ++k) {
    stencil.index[k] = k < T ? own.index[smaller(k, T - 1)] : -1;
    stencil.weight[k] = k < T ? own.weight[smaller(k, T - 1)] : 0;
    stencil.slope[k] = k < T ? own.slope[smaller(k, T - 1)] : 0;
  }
  stencil.summary = own.summary;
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

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
