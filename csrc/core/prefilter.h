// The prefilter: from the pixels of a line to the coefficients of the spline through them.
//
// Sampling a spline at whole positions is a convolution. Its inverse has one factor
// (1 - z)^2 / ((1 - z q) (1 - z / q)) for each pole z, where q shifts by one pixel. That is a
// recursion forwards along the line and one backwards, whose first values follow from how the line
// repeats.
#pragma once

#include "core/layout.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// N vectors of lines that are worked on together, with their elements `step` values of F apart.
// Several keep a CPU busy while each waits for its own last step.
template <class F, class V, int N>
struct Bundle {
  using Values = Pack<V, N>;

  Values* first;
  int64_t step;

  GRIDWARP_INLINE Values& operator[](int64_t i) const {
    return *reinterpret_cast<Values*>(reinterpret_cast<F*>(first) + i * step);
  }

  template <class Lane>
  static GRIDWARP_INLINE Values each(const Lane& lane) {
    Values values;
    GRIDWARP_UNROLL
    for (int n = 0; n < N; ++n) values[n] = lane(n);
    return values;
  }
  static GRIDWARP_INLINE Values all(F value) {
    return each([&](int) GRIDWARP_LAMBDA { return broadcast<V>(value); });
  }
  static GRIDWARP_INLINE Values scaled(F factor, const Values& x) {
    return each([&](int n) GRIDWARP_LAMBDA { return factor * x[n]; });
  }
  // factor * x + y
  static GRIDWARP_INLINE Values add_scaled(F factor, const Values& x, const Values& y) {
    return each([&](int n) GRIDWARP_LAMBDA { return mul_add(broadcast<V>(factor), x[n], y[n]); });
  }
  static GRIDWARP_INLINE Values zero_below(F limit, const Values& x) {
    return each([&](int n) GRIDWARP_LAMBDA { return Math<V>::abs(x[n]) < limit ? V{} : x[n]; });
  }
};

// How a line goes on past its ends: a b c | b a, a b c | c b, or a b c | a b.
enum class Repeat : uint8_t { mirror, reflect, periodic };

inline Repeat repeat_of(const Padding& padding, bool align_corners) {
  if (padding.wraps) return Repeat::periodic;
  const bool doubles_the_end = padding.mirrors ? !align_corners : padding.clamps;
  return doubles_the_end ? Repeat::reflect : Repeat::mirror;
}

// The sum of z^k line[index(k)] over all k >= 0, where index() has the given period.
template <class F, class Line, class Index>
GRIDWARP_INLINE auto decaying_sum(const Line& line, F z, int64_t period, const Index& index) {
  constexpr F kNegligible = sizeof(F) == 4 ? 0x1p-26 : 0x1p-55;
  auto sum = Line::all(0);
  F factor = 1;
  for (int64_t k = 0; k < period && Math<F>::abs(factor) > kNegligible; ++k) {
    sum = Line::add_scaled(factor, line[index(k)], sum);
    factor *= z;
  }
  return Line::scaled(1 / (1 - factor), sum);
}

// Across a black background the recursions would decay into subnormal numbers, which are many times
// slower, here and when they are sampled. So they decay to this instead, and what is left of it is
// stored as zero.
template <class F>
constexpr F kRestingValue = sizeof(F) == 4 ? 0x1p-112 : 0x1p-960;

template <class F, class Line>
GRIDWARP_INLINE void apply_pole(const Line& line, int64_t n, Repeat repeat, F z) {
  const F gain = (1 - z) * (1 - z);
  const int64_t skipped = repeat == Repeat::mirror ? 1 : 0;  // the end, which is not doubled
  const int64_t period = repeat == Repeat::periodic ? n : 2 * (n - skipped);
  const auto before_start = [&](int64_t k) GRIDWARP_LAMBDA {
    if (repeat == Repeat::periodic) return n - 1 - k;
    return k + skipped < n ? k + skipped : period - 1 - k;
  };
  auto sum = Line::scaled(gain, decaying_sum(line, z, period, before_start));
  const auto resting = Line::all(kRestingValue<F>);
  for (int64_t i = 0; i < n; ++i) {
    line[i] = sum = Line::add_scaled(z, sum, Line::add_scaled(gain, line[i], resting));
  }

  // The result repeats as the line does, which determines its last value.
  if (repeat == Repeat::mirror) {
    sum = Line::scaled(1 / (1 - z * z), Line::add_scaled(z, line[n - 2], sum));
  } else if (repeat == Repeat::reflect) {
    sum = Line::scaled(1 / (1 - z), sum);
  } else {
    sum = Line::add_scaled(z, decaying_sum(line, z, n, [](int64_t k) { return k; }), sum);
  }
  line[n - 1] = Line::zero_below(4 * kRestingValue<F>, sum);
  for (int64_t i = n - 2; i >= 0; --i) {
    sum = Line::add_scaled(z, sum, line[i]);
    line[i] = Line::zero_below(4 * kRestingValue<F>, sum);
  }
}

template <class F>
struct Prefilter {
  explicit Prefilter(const LinePass& pass)
      : length(pass.axis.size[0]),
        margin(pass.axis.margin[0]),
        poles{static_cast<F>(pass.axis.filter.poles[0]), static_cast<F>(pass.axis.filter.poles[1])},
        fill(pass.axis.padding[0].fills ? fill_of(pass.axis, 0) : 0),
        repeat(repeat_of(pass.axis.padding[0], pass.axis.coords.align_corners)),
        clamps(pass.axis.padding[0].clamps),
        adjoint(pass.adjoint) {}

  // In place. Forwards the margins need hold nothing before, and the adjoint leaves nothing there.
  template <class Line>
  GRIDWARP_INLINE void apply(const Line& line) const {
    const int64_t last = length - 1;
    for (int64_t i = 0; i < (adjoint ? 0 : margin); ++i) {
      line[i] = clamps ? line[margin] : Line::all(fill);
      line[last - i] = clamps ? line[last - margin] : Line::all(fill);
    }
    if (length == 1) return;
    // Within a period, a mirrored line has its ends once and the rest twice. Otherwise the filter
    // is symmetric, and so its own adjoint.
    const auto scale_ends = [&](F factor) GRIDWARP_LAMBDA {
      if (!adjoint || repeat != Repeat::mirror) return;
      line[0] = Line::scaled(factor, line[0]);
      line[last] = Line::scaled(factor, line[last]);
    };
    scale_ends(2);
    const int pole_count = poles[1] == 0 ? 1 : 2;
    GRIDWARP_NO_UNROLL
    for (int k = 0; k < pole_count; ++k) apply_pole(line, length, repeat, poles[k]);
    scale_ends(0.5);
    for (int64_t i = 0; i < (adjoint && clamps ? margin : 0); ++i) {
      line[margin] = Line::add_scaled(1, line[i], line[margin]);
      line[last - margin] = Line::add_scaled(1, line[last - i], line[last - margin]);
    }
  }

  int64_t length, margin;  // the length includes the margins
  F poles[2], fill;
  Repeat repeat;
  bool clamps, adjoint;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
