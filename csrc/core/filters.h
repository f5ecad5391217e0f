// The filters: which pixels along one axis a position reads, and with what weights.
//
// A filter is one row of kFilters and one overload of weights(). The kernels are compiled once per
// tap count, and the filters with that count share them.
#pragma once

#include <string_view>

#include "core/dispatch.h"

namespace gridwarp {

struct Filter {
  const char* name;
  int code;  // exported programs store it, so it never changes
  int taps;
  int first_tap;       // counted from the position's anchor()
  bool pads_position;  // padding moves the position itself, and not each tap
  double poles[2];     // of the prefilter that makes a spline pass through the pixels; 0 for none

  constexpr bool is_spline() const { return poles[0] != 0; }
};

// clang-format off
inline constexpr Filter kFilters[] = {
    // name      code  taps  first_tap  pads_position  poles
    {"nearest",  1,    1,     0,        true,          {0, 0}},
    {"linear",   2,    2,     0,        true,          {0, 0}},
    {"cubic",    4,    4,    -1,        false,         {0, 0}},
    {"bspline2", 6,    3,    -1,        false,         {-0.171572875253809902, 0}},
    {"bspline3", 5,    4,    -1,        false,         {-0.267949192431122706, 0}},
    {"bspline4", 7,    5,    -2,        false,         {-0.361341225900220177, -0.013725429297339121}},
    {"bspline5", 8,    6,    -2,        false,         {-0.430575347099973792, -0.043096288203264654}},
};
// clang-format on

inline namespace GRIDWARP_TARGET {

consteval Filter filter_named(std::string_view name) {
  const Filter* row = kFilters;
  while (row->name != name) ++row;
  return *row;
}

// Each weights() gives its filter's weights, differentiated `order` times, for a position that
// lies `t` past its anchor(). `a` is cubic_coeff_a.

template <class V, class Q>
GRIDWARP_INLINE Pack<V, 1> weights(Constant<filter_named("nearest").code>, V, int order, Q) {
  return {broadcast<V>(order == 0 ? 1 : 0)};
}

template <class V, class Q>
GRIDWARP_INLINE Pack<V, 2> weights(Constant<filter_named("linear").code>, V t, int order, Q) {
  switch (order) {
    case 0: return {1 - t, t};
    case 1: return {broadcast<V>(-1), broadcast<V>(1)};
    default: return {};
  }
}

// Keys' kernel, factored so that a whole position gives exactly 0, 1, 0, 0.
template <class V, class Q>
GRIDWARP_INLINE Pack<V, 4> weights(Constant<filter_named("cubic").code>, V t, int order, Q a) {
  const V u = 1 - t;
  const Q b = a + 2;
  const Q c = 2 * (a + 3);
  switch (order) {
    case 0: return {a * t * u * u, u * (1 + t - b * t * t), t * (1 + u - b * u * u), a * u * t * t};
    case 1:
      return {a * u * (u - 2 * t), t * (3 * b * t - c), u * (c - 3 * b * u), a * t * (2 * u - t)};
    case 2: return {a * (6 * t - 4), 6 * b * t - c, 6 * b * u - c, a * (6 * u - 4)};
    case 3:
      return {broadcast<V>(6 * a), broadcast<V>(6 * b), broadcast<V>(-6 * b), broadcast<V>(-6 * a)};
    default: return {};
  }
}

template <class V, class Q>
GRIDWARP_INLINE Pack<V, 4> weights(Constant<filter_named("bspline3").code>, V t, int order, Q) {
  const V u = 1 - t;
  constexpr Q kHalf = 0.5;
  constexpr Q kSixth = Q(1) / 6;
  switch (order) {
    case 0:
      return {kSixth * u * u * u, 4 * kSixth - t * t * (1 - kHalf * t),
              4 * kSixth - u * u * (1 - kHalf * u), kSixth * t * t * t};
    case 1:
      return {-kHalf * u * u, t * (3 * kHalf * t - 2), u * (2 - 3 * kHalf * u), kHalf * t * t};
    case 2: return {u, 3 * t - 2, 3 * u - 2, t};
    case 3: return {broadcast<V>(-1), broadcast<V>(3), broadcast<V>(-3), broadcast<V>(1)};
    default: return {};
  }
}

// The B-spline of T taps, built up from that of one tap. Each step adds a tap, and either raises
// the degree or differentiates.
template <int T, class V, class Q>
GRIDWARP_INLINE Pack<V, T> spline_weights(V t, int order) {
  const V past_knot = T % 2 == 0 ? t : t + Q(0.5);
  Pack<V, T> w{};
  w[0] = broadcast<V>(order < T ? 1 : 0);
  GRIDWARP_UNROLL
  for (int degree = 1; degree < T; ++degree) {
    V from_left{};
    GRIDWARP_UNROLL
    for (int k = 0; k < degree; ++k) {
      const bool raises = degree < T - order;
      const V to_right = raises ? w[k] * ((past_knot + Q(degree - 1 - k)) * (Q(1) / degree)) : w[k];
      w[k] = from_left + (raises ? w[k] - to_right : -to_right);
      from_left = to_right;
    }
    w[degree] = from_left;
  }
  return w;
}

template <class V, class Q>
GRIDWARP_INLINE Pack<V, 3> weights(Constant<filter_named("bspline2").code>, V t, int order, Q) {
  return spline_weights<3, V, Q>(t, order);
}

template <class V, class Q>
GRIDWARP_INLINE Pack<V, 5> weights(Constant<filter_named("bspline4").code>, V t, int order, Q) {
  return spline_weights<5, V, Q>(t, order);
}

template <class V, class Q>
GRIDWARP_INLINE Pack<V, 6> weights(Constant<filter_named("bspline5").code>, V t, int order, Q) {
  return spline_weights<6, V, Q>(t, order);
}

// The rest is derived from the table.

constexpr int kFilterCount = sizeof(kFilters) / sizeof(Filter);

constexpr int kMaxTaps = [] {
  int most = 0;
  for (const Filter& filter : kFilters) most = filter.taps > most ? filter.taps : most;
  return most;
}();

// The first row from `row` on that has this many taps, or kFilterCount.
consteval int row_with(int taps, int row = 0) {
  while (row < kFilterCount && kFilters[row].taps != taps) ++row;
  return row;
}

// Such kernels read only coefficients, so they are compiled for float and double alone.
constexpr bool only_splines_have(int taps) {
  for (const Filter& filter : kFilters) {
    if (filter.taps == taps && !filter.is_spline()) return false;
  }
  return true;
}

consteval bool filters_can_share_kernels() {
  for (const Filter& filter : kFilters) {
    const Filter& first = kFilters[row_with(filter.taps)];
    if (filter.first_tap != first.first_tap || filter.pads_position != first.pads_position) {
      return false;
    }
  }
  return true;
}
static_assert(filters_can_share_kernels(), "filters with equal taps must place them alike");

// Device code cannot read the table, but it can use these constants.
template <int T, int From = 0>
constexpr int kRowWith = row_with(T, From);
template <int Row>
constexpr int kCodeOfRow = kFilters[Row].code;
template <int T>
constexpr int kFirstTap = kFilters[kRowWith<T>].first_tap;
template <int T>
constexpr bool kPadsPosition = kFilters[kRowWith<T>].pads_position;
template <int T>
constexpr bool kOnlySplines = only_splines_have(T);

// The whole position that taps are counted from: the nearest for an odd number of taps, and the
// one at or below `p` for an even number.
template <class V>
GRIDWARP_INLINE V anchor(int taps, V p) {
  if (taps == 1) return Math<V>::round_even(p);
  return Math<V>::floor(taps % 2 == 0 ? p : p + broadcast<V>(0.5));
}

// The weights() of the filter with this `code`, which must have T taps.
template <int T, int Row = kRowWith<T>, class V, class Q>
GRIDWARP_INLINE Pack<V, T> filter_weights(int code, V t, int order, Q a) {
  if constexpr (kRowWith<T, Row + 1> < kFilterCount) {
    if (code != kCodeOfRow<Row>) return filter_weights<T, kRowWith<T, Row + 1>>(code, t, order, a);
  }
  return weights(Constant<kCodeOfRow<Row>>{}, t, order, a);
}

// One of the same, for code that knows the tap count only at run time.
template <int Row = 0, class Q>
GRIDWARP_INLINE Q filter_weight(int code, int tap, Q t, Q a) {
  if constexpr (Row + 1 < kFilterCount) {
    if (code != kCodeOfRow<Row>) return filter_weight<Row + 1>(code, tap, t, a);
  }
  return pick(weights(Constant<kCodeOfRow<Row>>{}, t, 0, a).at, tap);
}

// Calls body(Constant<taps>), with an instance for each count in the table from Least on.
template <int Least, class Body>
void with_taps(int taps, const Body& body) {
  if constexpr (Least > kMaxTaps) {
    no_instance("tap count", taps);
  } else {
    if constexpr (kRowWith<Least> < kFilterCount) {
      if (taps == Least) return body(Constant<Least>{});
    }
    with_taps<Least + 1>(taps, body);
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
