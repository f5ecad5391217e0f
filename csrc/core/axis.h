// One axis of one point: from a coordinate to taps and their weights.
//
// Indices are whole floating-point numbers here, which keeps vectors in one register type. That
// is exact while the axis is no longer than kExactRange, so longer axes use double.
#pragma once

#include "core/math.h"
#include "core/problem.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class Q>
constexpr Q kExactRange = std::is_same_v<Q, float> ? Q(0x1p21) : Q(0x1p50);

inline bool has_long_axis(const Sampling& s) {
  return larger(s.size[0], larger(s.size[1], s.size[2])) > static_cast<int64_t>(kExactRange<float>);
}

// pixel = (coordinate + shift) * scale + offset, rounded after each step as stock does.
template <class P>
struct Units {
  P shift{}, scale = P{} + 1, offset{};

  template <class V>
  GRIDWARP_INLINE V to_pixel(V coordinate) const {
    return (coordinate + shift) * scale + offset;
  }
};

inline int64_t length_within_margins(const Sampling& s, int axis) {
  return s.size[axis] - int64_t{2} * s.margin[axis];
}

template <class P>
Units<P> units_of(const Sampling& s, int axis) {
  if (s.coords.pixel_units) return {};
  const int64_t length = length_within_margins(s, axis);
  if (s.coords.align_corners) return {1, static_cast<P>(length - 1) / 2, 0};
  return {1, static_cast<P>(length) / 2, -0.5};
}

template <class V>
GRIDWARP_INLINE V round_half_up(V p) {
  using Q = typename Math<V>::Scalar;
  const V whole = Math<V>::floor(p + Q(0.5));
  // Just below a half, that sum may round up. SciPy and ITK leave it so, but they use double.
  if constexpr (std::is_same_v<Q, double>) return whole;
  return whole - Q(0.5) > p ? whole - 1 : whole;
}

template <class Q>
struct Axis : PaddedAxis<Q> {
  Q gain;         // the chain rule's factor from pixels to coordinates, for `order`
  Q least, most;  // the positions within the extent
  Q margin;       // the index of the pixel at position 0
  Q cubic_a;
  int filter_code;
  int order;
  bool odd_length, has_extent, rounds_up;
  bool has_scipy_tie;  // see find_taps()

  // NaN is not within it.
  template <class V>
  GRIDWARP_INLINE auto is_within_extent(V p) const {
    return (p >= least) & (p <= most);
  }

  // anchor(), with the choice of nearest's ties.
  template <int T, class V>
  GRIDWARP_INLINE V anchor_of(V p) const {
    return T == 1 && rounds_up ? round_half_up(p) : anchor(T, p);
  }
};

template <class Q>
Axis<Q> axis_of(const Sampling& s, int axis) {
  const Padding& padding = s.padding[axis];
  const auto last_centre = static_cast<Q>(length_within_margins(s, axis) - 1);
  const bool to_edges = s.extent == Extent::edges;
  // Weights of a higher order are zero, and an overflowing gain would turn them into NaN.
  const int order = smaller(s.order[axis], s.filter.taps);
  double gain = 1;
  for (int i = 0; i < order; ++i) gain *= units_of<double>(s, axis).scale;
  return {padded_axis<Q>(padding, s.size[axis], s.coords.align_corners),
          static_cast<Q>(gain),
          to_edges ? Q(-0.5) : 0,
          to_edges ? std::nextafter(last_centre + Q(0.5), Q(0)) : last_centre,
          static_cast<Q>(s.margin[axis]),
          static_cast<Q>(s.cubic_a),
          s.filter.code,
          order,
          s.size[axis] % 2 == 1,
          s.extent != Extent::all,
          s.rounds_up,
          s.as_scipy && s.filter.taps == 1 && padding.mirrors && !padding.overlaps &&
              s.coords.align_corners && s.extent == Extent::all};
}

template <int T, class V>
struct Taps {
  V index[T];   // dropped when outside [0, last]
  V fraction;   // of the position past its anchor()
  V direction;  // the slope of the padded position: 1, -1 or 0
};

// Brings any position, NaN included, close to the image without changing what it samples.
template <class V, class Q>
GRIDWARP_INLINE V bring_near(V p, V& direction, const Axis<Q>& axis) {
  if (!axis.padding.repeats()) {
    return clamp(p, broadcast<V>(-kMaxTaps - kPrefilterMargin), broadcast<V>(axis.last + kMaxTaps));
  }
  const auto finite = is_finite(p);
  direction = finite ? direction : V{};
  p = finite ? p : V{};
  const V given = p;
  if (Math<V>::any(Math<V>::abs(p) > kExactRange<Q>)) p = Math<V>::fmod(p, axis.period);
  p = axis.nearest_period(p);
  if (!axis.padding.overlaps) return p;
  // A seam that is reached from outside belongs to the far end of the image.
  p = p < 0 ? p + axis.last : p;
  // Rounding can leave a position just past half a period.
  p = p < 0 ? p + axis.last : p > axis.last ? p - axis.last : p;
  p = ((given < 0) & (p == 0)) ? broadcast<V>(axis.last) : p;
  return ((given > axis.last) & (p == axis.last)) ? V{} : p;
}

// A position outside the extent gets the taps of the nearest within it, for the caller to discard.
template <int T, class V, class Q>
GRIDWARP_INLINE Taps<T, V> find_taps(V p, const Axis<Q>& axis) {
  const V last = broadcast<V>(axis.last);
  const Padding& padding = axis.padding;
  if (axis.has_extent) p = clamp(p, broadcast<V>(axis.least), broadcast<V>(axis.most));
  const auto is_past_end = p > last;

  Taps<T, V> taps;
  taps.direction = broadcast<V>(1);
  p = bring_near(p, taps.direction, axis);
  if constexpr (kPadsPosition<T>) {
    if (padding.mirrors) p = axis.mirror(p, taps.direction);
    if (padding.clamps) {
      taps.direction = ((p > 0) & (p < last)) ? taps.direction : V{};
      p = clamp(p, V{}, last);
    }
  }

  V whole = axis.template anchor_of<T>(p);
  taps.fraction = p - whole;
  if (T == 1 && axis.has_scipy_tie) {
    // Within one pixel past the last, SciPy rounds before it mirrors.
    whole = (is_past_end & (taps.direction < 0) & (p == last - Q(0.5))) ? last - 1 : whole;
  }
  if (T == 1 && padding.wraps && axis.odd_length && !axis.rounds_up) {
    // A tie goes to the neighbour that is even after wrapping.
    whole = ((p < 0) & (Math<V>::abs(taps.fraction) == Q(0.5))) ? p + taps.fraction : whole;
  }
  const V first = whole + (kPadsPosition<T> ? kFirstTap<T> : kFirstTap<T> + axis.margin);
  if (!kPadsPosition<T> && padding.clamps && !padding.mirrors) {
    // Far enough outside, all taps read the same pixel, and moving changes nothing.
    taps.direction = ((first > 1 - T) & (first < last)) ? taps.direction : V{};
  }

  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) taps.index[k] = first + static_cast<Q>(k);
  if (kPadsPosition<T> && !padding.wraps) return taps;
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) taps.index[k] = axis.source(taps.index[k]);
  return taps;
}

// From a derivative of the filter in the padded position to that in the coordinate.
template <int T, class V, class Q>
GRIDWARP_INLINE Pack<V, T> chain_rule(Pack<V, T> values, const Taps<T, V>& taps,
                                      const Axis<Q>& axis, int order) {
  if (order > 0) {
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) values[k] *= taps.direction * axis.gain;
  }
  return values;
}

// The weights of the axis's own derivative order, differentiated `extra` more times in pixels.
template <int T, class V, class Q>
GRIDWARP_INLINE Pack<V, T> tap_weights(const Taps<T, V>& taps, const Axis<Q>& axis, int extra) {
  const int order = axis.order + extra;
  return chain_rule(filter_weights<T>(axis.filter_code, taps.fraction, order, axis.cubic_a), taps,
                    axis, order);
}

// The sum of all weights of an axis.
template <class Q>
GRIDWARP_INLINE Q total_weight(const Axis<Q>& axis, int extra) {
  return axis.order + extra == 0 ? 1 : 0;
}

template <int T, class V, class Q>
GRIDWARP_INLINE auto drops_a_tap(const Taps<T, V>& taps, const Axis<Q>& axis) {
  return (taps.index[0] < 0) | (taps.index[T - 1] > axis.last);
}

// The part of total_weight() that does not go to the fill; exactly all of it away from the edges.
template <int T, class V, class Q>
GRIDWARP_INLINE V unfilled_weight(const Taps<T, V>& taps, const Pack<V, T>& weights,
                                  const Axis<Q>& axis, int extra) {
  const V total = broadcast<V>(total_weight(axis, extra));
  if (!axis.padding.fills) return total;
  V sum{};
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    sum += ((taps.index[k] >= 0) & (taps.index[k] <= axis.last)) ? weights[k] : V{};
  }
  return drops_a_tap(taps, axis) ? sum : total;
}

// A fill of weight zero is dropped, so that a NaN fill marks only what it really covers.
template <class V>
GRIDWARP_INLINE V add_fill(V sum, V fill_weight, V fill) {
  return fill_weight != 0 ? mul_add(fill_weight, fill, sum) : sum;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
