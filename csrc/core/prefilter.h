// The prefilter: from the pixels of a line to the coefficients of the spline through them.
//
// Sampling a spline at whole positions is a convolution. Its inverse has one factor
// (1 - z)^2 / ((1 - z q) (1 - z / q)) for each pole z, where q shifts by one pixel. That is a
// recursion forwards along the line and one backwards, whose first values follow from how the line
// repeats.
#pragma once

#include <limits>

#include "core/layout.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// N vectors of lines that are worked on together, with their elements `step` values of F apart.
// Several keep a CPU busy while each waits for its own last step.
template <class F, class V, int N>
struct Bundle {
  using Values = Pack<V, N>;
  static constexpr int kVectors = N;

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
  static GRIDWARP_INLINE Values times(const Values& a, const Values& b) {
    return each([&](int n) GRIDWARP_LAMBDA { return a[n] * b[n]; });
  }
};

// The threads that work on one line, each on its own stretch. On the CPU that is a single thread.
// cuda/line_team.h has the same members for several.
struct TeamOfOne {
  int64_t begin, end;

  GRIDWARP_INLINE bool has_start() const { return true; }
  GRIDWARP_INLINE bool has_end() const { return true; }
  // After it, each thread sees what the others have written.
  GRIDWARP_INLINE void meet() const {}

  template <class Values>
  GRIDWARP_INLINE Values largest(const Values& own) const {
    return own;
  }

  // The sum with which the recursion sum = z * sum + term(i) enters this thread's stretch, if it
  // enters the line with `sum`. This thread's part runs from `from` up to `to`, in steps of Step.
  template <int Step, class Values, class F, class Term>
  GRIDWARP_INLINE Values carried(const Values& sum, F /*z*/, int64_t /*from*/, int64_t /*to*/,
                                 const Term&) const {
    return sum;
  }
};

// How a line goes on past its ends: a b c | b a, a b c | c b, or a b c | a b.
enum class Repeat : uint8_t { mirror, reflect, periodic };

inline Repeat repeat_of(const Padding& padding, bool align_corners) {
  if (padding.wraps) return Repeat::periodic;
  const bool doubles_the_end = padding.clamps && !padding.mirrors_at_centres(align_corners);
  return doubles_the_end ? Repeat::reflect : Repeat::mirror;
}

// The sum of z^k value(k) over all k >= 0, where value() has the given period.
template <class Line, class F, class Value>
GRIDWARP_INLINE auto decaying_sum(F z, int64_t period, const Value& value) {
  constexpr F kNegligible = sizeof(F) == 4 ? 0x1p-26 : 0x1p-55;
  auto sum = Line::all(0);
  F factor = 1;
  for (int64_t k = 0; k < period && Math<F>::abs(factor) > kNegligible; ++k) {
    sum = Line::add_scaled(factor, value(k), sum);
    factor *= z;
  }
  return Line::scaled(1 / (1 - factor), sum);
}

// The recursions run on each line times a power of two, which changes no bit of a plain result.
//
// Across a black background they would decay into subnormal numbers, which are many times slower,
// here and when they are sampled. So they decay to a resting value, and what is left of that is
// stored as zero. A line is scaled up, which puts that value far below the smallest data. But a
// line with a huge pixel, such as a no-data mark, is scaled down, or it would overflow.
template <class F, class Line>
struct Scaling {
  using Values = typename Line::Values;
  static constexpr F kUp = 0x1p31, kDown = 0x1p-8;
  static constexpr F kLeast = std::numeric_limits<F>::min();
  static constexpr F kMost = std::numeric_limits<F>::max();
  static constexpr F kHuge = kMost * F(0x1p-40);
  static constexpr F kLimit = kMost * (1 - 16 * std::numeric_limits<F>::epsilon());

  template <class Team>
  GRIDWARP_INLINE Scaling(const Line& line, const Team& team) : largest(Line::all(0)) {
    for (int64_t i = team.begin; i < team.end; ++i) {
      largest = Line::each(
          [&](int v) GRIDWARP_LAMBDA { return larger(magnitude(line[i][v]), largest[v]); });
    }
    largest = team.largest(largest);
  }

  template <class V>
  static GRIDWARP_INLINE V magnitude(V x) {
    return Math<V>::abs(x);
  }

  GRIDWARP_INLINE Values choose(F plain, F huge) const {
    return Line::each([&](int v) GRIDWARP_LAMBDA {
      return largest[v] < kHuge ? Line::all(plain)[v] : Line::all(huge)[v];
    });
  }

  // Coefficients overshoot their pixels. Those of finite pixels must stay finite, with room for the
  // rounding of their sums, or the next axis would spread them over everything.
  GRIDWARP_INLINE void saturate(const Line& line, int64_t begin, int64_t end) const {
    GRIDWARP_UNROLL
    for (int v = 0; v < Line::kVectors; ++v) {
      using V = std::remove_cvref_t<decltype(largest[v])>;
      const auto size = largest[v];
      const auto may_overflow = (size >= kHuge) & (size <= kMost);
      const V limit = broadcast<V>(kLimit);
      for (int64_t i = begin; i < (Math<V>::any(may_overflow) ? end : 0); ++i) {
        const V x = line[i][v];
        line[i][v] = (may_overflow & (magnitude(x) > limit)) ? clamp(x, -limit, limit) : x;
      }
    }
  }

  Values largest;
};

// The first pole scales the line, and the last scales it back.
template <class F, class Line, class Team>
GRIDWARP_INLINE void apply_pole(const Line& line, const Team& team, int64_t n, Repeat repeat, F z,
                                const Scaling<F, Line>& scaling, bool is_first, bool is_last) {
  using S = Scaling<F, Line>;
  const auto gain =
      Line::scaled((1 - z) * (1 - z), is_first ? scaling.choose(S::kUp, S::kDown) : Line::all(1));
  const int64_t skipped = repeat == Repeat::mirror ? 1 : 0;  // the end, which is not doubled
  const int64_t period = repeat == Repeat::periodic ? n : 2 * (n - skipped);
  auto sum = Line::all(0);
  if (team.has_start()) {
    sum = decaying_sum<Line>(z, period, [&](int64_t k) GRIDWARP_LAMBDA {
      const int64_t mirrored = k + skipped < n ? k + skipped : period - 1 - k;
      return Line::times(gain, line[repeat == Repeat::periodic ? n - 1 - k : mirrored]);
    });
  }
  const auto resting = scaling.choose(S::kLeast * F(0x1p8), 0);
  const auto pixel = [&](int64_t i) GRIDWARP_LAMBDA {
    return Line::each([&](int v)
                          GRIDWARP_LAMBDA { return mul_add(gain[v], line[i][v], resting[v]); });
  };
  sum = team.template carried<1>(sum, z, team.begin, team.end, pixel);
  for (int64_t i = team.begin; i < team.end; ++i)
    line[i] = sum = Line::add_scaled(z, sum, pixel(i));
  team.meet();

  // The result repeats as the line does, which determines its last value.
  const auto forwards = [&](int64_t i) GRIDWARP_LAMBDA { return line[i]; };
  if (team.has_end()) {
    if (repeat == Repeat::mirror) {
      sum = Line::scaled(1 / (1 - z * z), Line::add_scaled(z, line[n - 2], sum));
    } else if (repeat == Repeat::reflect) {
      sum = Line::scaled(1 / (1 - z), sum);
    } else {
      sum = Line::add_scaled(z, decaying_sum<Line>(z, n, forwards), sum);
    }
  }
  const int64_t highest = team.has_end() ? n - 2 : team.end - 1;
  sum = team.template carried<-1>(sum, z, highest, team.begin - 1, forwards);
  const auto back = is_last ? scaling.choose(1 / S::kUp, 1 / S::kDown) : Line::all(1);
  const auto least = is_last ? scaling.choose(S::kLeast * S::kUp, 0) : Line::all(0);
  // In a background both recursions are small. One alone is so by chance, as it changes its sign.
  const auto store = [&](int64_t i) GRIDWARP_LAMBDA {
    line[i] = Line::each([&](int v) GRIDWARP_LAMBDA {
      const auto is_zero = S::magnitude(sum[v]) + S::magnitude(line[i][v]) < least[v];
      return (is_zero ? Line::all(0)[v] : sum[v]) * back[v];
    });
  };
  if (team.has_end()) store(n - 1);
  for (int64_t i = highest; i >= team.begin; --i) {
    sum = Line::add_scaled(z, sum, line[i]);
    store(i);
  }
  team.meet();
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
  template <class Line, class Team>
  GRIDWARP_INLINE void apply(const Line& line, const Team& team) const {
    const int64_t last = length - 1;
    const int64_t own_margin = team.has_start() ? margin : 0;
    for (int64_t i = 0; i < (adjoint ? 0 : own_margin); ++i) {
      line[i] = clamps ? line[margin] : Line::all(fill);
      line[last - i] = clamps ? line[last - margin] : Line::all(fill);
    }
    if (length == 1) return;
    // Within a period, a mirrored line has its ends once and the rest twice. Otherwise the filter
    // is symmetric, and so its own adjoint.
    const auto scale_ends = [&](F factor) GRIDWARP_LAMBDA {
      if (!adjoint || repeat != Repeat::mirror || !team.has_start()) return;
      line[0] = Line::scaled(factor, line[0]);
      line[last] = Line::scaled(factor, line[last]);
    };
    scale_ends(2);
    team.meet();
    const int pole_count = poles[1] == 0 ? 1 : 2;
    const Scaling<F, Line> scaling(line, team);
    GRIDWARP_NO_UNROLL
    for (int k = 0; k < pole_count; ++k) {
      apply_pole(line, team, length, repeat, poles[k], scaling, k == 0, k + 1 == pole_count);
    }
    scaling.saturate(line, team.begin, team.end);
    team.meet();
    scale_ends(0.5);
    for (int64_t i = 0; i < (adjoint && clamps ? own_margin : 0); ++i) {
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
