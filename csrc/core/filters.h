// The filters: which pixels along one axis a position reads, and with what weights.
//
// A filter is a row of kFilters and a profile(), which is its weight at a distance. The samplers,
// resize and the antialiased warp all take their weights from here. A filter may also have a
// shape() or weights() of its own, which give the same numbers faster. A spline needs only its row.
#pragma once

#include <climits>
#include <string_view>

#include "core/dispatch.h"
#include "core/dual.h"

namespace gridwarp {

// The kernels are compiled once per tap count. Only these get them for every dtype and layout.
GRIDWARP_INLINE constexpr bool is_common_count(int taps) {
  return taps == 1 || taps == 2 || taps == 4;
}

struct Filter {
  const char* name;
  int code;           // exported programs store it, so it never changes
  int taps;           // 0 for a mean over an output's cell, which only resize can take
  int highest_order;  // of its derivatives: 2, unless it has weights() of its own
  bool interpolates;  // a whole position gives exactly that pixel
  double poles[2];    // of the prefilter that makes a spline pass through the pixels; 0 for none

  constexpr bool is_spline() const { return poles[0] != 0; }
  constexpr bool has_profile() const { return taps > 1 && !is_spline(); }
  // Whether the image must be converted to the type of the sums before it is sampled.
  constexpr bool needs_floats() const { return is_spline() || !is_common_count(taps); }
};

constexpr int kAnyOrder = INT_MAX;

// clang-format off
inline constexpr Filter kFilters[] = {
    // name      code  taps  highest_order  interpolates  poles
    {"nearest",  1,    1,    0,             true,         {0, 0}},
    {"linear",   2,    2,    kAnyOrder,     true,         {0, 0}},
    {"cubic",    4,    4,    kAnyOrder,     true,         {0, 0}},
    {"bspline2", 6,    3,    kAnyOrder,     false,        {-0.171572875253809902, 0}},
    {"bspline3", 5,    4,    kAnyOrder,     false,        {-0.267949192431122706, 0}},
    {"bspline4", 7,    5,    kAnyOrder,     false,        {-0.361341225900220177, -0.013725429297339121}},
    {"bspline5", 8,    6,    kAnyOrder,     false,        {-0.430575347099973792, -0.043096288203264654}},
    {"lanczos",  9,    6,    2,             true,         {0, 0}},
    {"area",     10,   0,    0,             true,         {0, 0}},
    {"box",      11,   0,    0,             true,         {0, 0}},
};
// clang-format on

inline namespace GRIDWARP_TARGET {

consteval Filter filter_named(std::string_view name) {
  const Filter* row = kFilters;
  while (row->name != name) ++row;
  return *row;
}

// Named<"cubic"> picks a filter's overloads. With filter_named() in their signatures, nvcc would
// take two names of the same length for one function.
struct FilterName {
  char text[16]{};
  consteval FilterName(const char* name) { std::string_view(name).copy(text, sizeof text - 1); }
};
template <FilterName Name>
using Named = Constant<filter_named(Name.text).code>;

// In all of these `a` is cubic_coeff_a, and `t` is how far a position lies past its anchor().
//
// profile(d)         the weight at a distance from 0 to taps / 2, where it must be exactly zero
// shape(t)           the weights of all taps, times any common factor
// weights(t, order)  the same, summing to 1 and then differentiated `order` times
//
// The first two are also called with a Dual, so they choose with where() and not with `?:`.

template <class V, class Q>
GRIDWARP_INLINE Pack<V, 1> weights(Named<"nearest">, V, int order, Q) {
  return {broadcast<V>(order == 0 ? 1 : 0)};
}

template <class V, class Q>
GRIDWARP_INLINE V profile(Named<"linear">, V d, Q) {
  return 1 - d;
}

template <class V, class Q>
GRIDWARP_INLINE Pack<V, 2> weights(Named<"linear">, V t, int order, Q) {
  switch (order) {
    case 0: return {1 - t, t};
    case 1: return {broadcast<V>(-1), broadcast<V>(1)};
    default: return {};
  }
}

// Keys' kernel. Both forms are factored so that a whole position gives exactly 0, 1, 0, 0.
template <class V, class Q>
GRIDWARP_INLINE V profile(Named<"cubic">, V d, Q a) {
  const V minus_one = broadcast<V>(-1);
  const V near = mul_add(mul_add(broadcast<V>(a + 2), d, minus_one), d, minus_one);
  return (d - 1) * where(d < 1, near, a * (d - 2) * (d - 2));
}

template <class V, class Q>
GRIDWARP_INLINE Pack<V, 4> weights(Named<"cubic">, V t, int order, Q a) {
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
GRIDWARP_INLINE Pack<V, 4> weights(Named<"bspline3">, V t, int order, Q) {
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

// sinc(x / 3) from the square of x, by a series that is the same on every device.
constexpr double kThirdOfPi = 1.04719755119659774615;
template <int Terms, int K = 1, class V>
GRIDWARP_INLINE V sinc_of_third(V squared, double term = 1) {
  if constexpr (K == Terms) {
    return broadcast<V>(term);
  } else {
    const double next = -term * kThirdOfPi * kThirdOfPi / (2 * K * (2 * K + 1));
    return mul_add(sinc_of_third<Terms, K + 1>(squared, next), squared, broadcast<V>(term));
  }
}

// sinc(d) sinc(d / 3), with the sine of the triple angle written out.
template <class V, class Q>
GRIDWARP_INLINE V profile(Named<"lanczos">, V d, Q) {
  const V sinc = sinc_of_third<sizeof(Q) == 4 ? 10 : 15>(d * d);
  const V squared = sinc * sinc;
  return where(d < 3, squared * (1 - Q(4 * kThirdOfPi * kThirdOfPi / 3) * (d * d) * squared), V{});
}

// The six taps share sin(pi t) but for its sign, and their sines of a third follow from those of
// the middle two. The common factor t u makes a whole position give exactly its pixel.
template <class V, class Q>
GRIDWARP_INLINE Pack<V, 6> shape(Named<"lanczos">, V t, Q) {
  constexpr int kTerms = sizeof(Q) == 4 ? 6 : 10;
  const V u = 1 - t;
  const V left = u * sinc_of_third<kTerms>(t * t);
  const V right = t * sinc_of_third<kTerms>(u * u);
  const V far_left = u * u * right;
  const V far_right = t * t * left;
  const V between = -(far_left + far_right);
  return {far_left / ((t + 2) * (t + 2)), between / ((t + 1) * (t + 1)),  left, right,
          between / ((u + 1) * (u + 1)),  far_right / ((u + 2) * (u + 2))};
}

// The rest is derived from the table. Device code cannot read that, but it can use constants.

constexpr int kFilterCount = sizeof(kFilters) / sizeof(Filter);

// The first row from `row` on whose `field` has this value, or kFilterCount.
constexpr int row_with(int Filter::* field, int value, int row = 0) {
  while (row < kFilterCount && kFilters[row].*field != value) ++row;
  return row;
}

template <int T, int From = 0>
constexpr int kRowWith = row_with(&Filter::taps, T, From);
template <int Row>
constexpr int kCodeOfRow = kFilters[Row].code;
template <int Code, int Filter::* Field>
constexpr int kFieldOf = kFilters[row_with(&Filter::code, Code)].*Field;
template <int Code>
constexpr bool kIsSpline = kFilters[row_with(&Filter::code, Code)].is_spline();

constexpr int kMaxTaps = [] {
  int most = 0;
  for (const Filter& filter : kFilters) most = larger(filter.taps, most);
  return most;
}();
static_assert(kMaxTaps <= 8, "a wider window would outgrow the stack and the margins");
static_assert(kRowWith<1, 1> + kRowWith<2, 2> + kRowWith<0, kRowWith<0> + 2> == 3 * kFilterCount,
              "the loops for up to two taps know their filters; give a new one three taps or more");

// The least tap count above T that a filter has.
template <int T>
constexpr int kNextTaps = [] {
  int taps = T + 1;
  while (taps < kMaxTaps && row_with(&Filter::taps, taps) == kFilterCount) ++taps;
  return taps;
}();
// Counted from the position's anchor().
template <int T>
constexpr int kFirstTap = -(T - 1) / 2;
// As in stock, padding moves the position of nearest and linear, and each tap of a wider filter.
template <int T>
constexpr bool kPadsPosition = T <= 2;

// This and the weights() below serve the filters that have none of their own.
template <class Code, class V, class Q>
GRIDWARP_INLINE auto shape(Code filter, V t, Q a) {
  constexpr int T = kFieldOf<Code::value, &Filter::taps>;
  Pack<V, T> values;
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    const V x = t - static_cast<Q>(kFirstTap<T> + k);
    values[k] = profile(filter, where(x < 0, -x, x), a);
  }
  return values;
}

// The normalised shape(), differentiated Order times.
template <int Order, int Code, class V, class Q>
GRIDWARP_INLINE auto derivative_of_shape(V t, Q a) {
  constexpr int T = kFieldOf<Code, &Filter::taps>;
  Pack<V, T> result;
  if constexpr (Order > 0) {
    const auto duals = derivative_of_shape<Order - 1, Code>(Dual<V>{t, broadcast<V>(1)}, a);
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) result[k] = duals[k].slope;
  } else {
    const auto values = shape(Constant<Code>{}, t, a);
    V total = values[0];
    GRIDWARP_UNROLL
    for (int k = 1; k < T; ++k) total = total + values[k];
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) result[k] = values[k] * (broadcast<V>(1) / total);
  }
  return result;
}

template <class Code, class V, class Q>
GRIDWARP_INLINE auto weights(Code, V t, int order, Q a) {
  if constexpr (kIsSpline<Code::value>) {
    return spline_weights<kFieldOf<Code::value, &Filter::taps>, V, Q>(t, order);
  } else {
    static_assert(kFieldOf<Code::value, &Filter::highest_order> <= 2, "it needs its own weights()");
    if (order == 0) return derivative_of_shape<0, Code::value>(t, a);
    if (order == 1) return derivative_of_shape<1, Code::value>(t, a);
    return derivative_of_shape<2, Code::value>(t, a);
  }
}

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

// The profile() of the filter with this `code` at any signed distance, or its slope. At a corner
// that is the slope on the left, which is the side that plain linear takes.
template <bool Slope = false, int Row = 0, class V, class Q>
GRIDWARP_INLINE V filter_profile(int code, V x, Q a) {
  if constexpr (Row == kFilterCount) {
    return V{};
  } else {
    constexpr Constant<kCodeOfRow<Row>> kFilter;
    constexpr Q kRadius = kFieldOf<kCodeOfRow<Row>, &Filter::taps> / Q(2);
    if constexpr (kRadius >= 1 && !kIsSpline<kCodeOfRow<Row>>) {
      if (code == kCodeOfRow<Row>) [[likely]] {
        const V d = smaller(Math<V>::abs(x), broadcast<V>(kRadius));
        if constexpr (!Slope) return profile(kFilter, d, a);
        const V slope = profile(kFilter, Dual<V>{d, broadcast<V>(1)}, a).slope;
        return ((x > -kRadius) & (x <= kRadius)) ? (x > 0 ? slope : -slope) : V{};
      }
    }
    return filter_profile<Slope, Row + 1>(code, x, a);
  }
}

// Calls body(Constant<taps>), with an instance for each count in the table from Least on.
template <int Least, class Body>
void with_taps(int taps, const Body& body) {
  if constexpr (Least > kMaxTaps) {
    no_instance("tap count", taps);
  } else {
    if (taps == Least) return body(Constant<Least>{});
    with_taps<kNextTaps<Least>>(taps, body);
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
