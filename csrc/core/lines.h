// The parts of a LinePass besides its prefilter: where each line lies, and its resampling.
#pragma once

#include "core/element.h"
#include "core/prefilter.h"
#include "core/stencil.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

inline int64_t line_count(const LinePass& pass) {
  int64_t count = 1;
  for (int a = 0; a < pass.axes; ++a) count *= pass.count[a];
  return count;
}

// The offset of a line, by its number over the axes from `first_axis` on.
GRIDWARP_INLINE int64_t line_offset(const LinePass& pass, const Lines& lines, int64_t number,
                                    int first_axis = 0) {
  int64_t offset = 0;
  for (int a = first_axis; a < pass.axes; number /= pass.count[a++]) {
    offset += number % pass.count[a] * lines.stride[a];
  }
  return offset;
}

// N sums of a kernel over tap(0, n) to tap(2 * radius, n). With a parity, opposite taps are paired
// and no step is fused. That gives SciPy's bits, on which its truncated integers depend.
template <int N, class V, class Weight, class Tap>
GRIDWARP_INLINE Pack<V, N> correlated(const Weight* kernel, int64_t radius, int parity,
                                      const Tap& tap) {
  using F = typename Math<V>::Scalar;
  const auto weight = [&](int64_t k)
                          GRIDWARP_LAMBDA { return broadcast<V>(static_cast<F>(kernel[k])); };
  Pack<V, N> sums;
  Pack<V, N> others{};
  GRIDWARP_UNROLL
  for (int n = 0; n < N; ++n) sums[n] = tap(radius, n) * weight(radius);
  const auto for_pairs = [&](const auto& add) GRIDWARP_LAMBDA {
    for (int64_t k = 0, opposite = 2 * radius; k < radius; ++k, --opposite) {
      GRIDWARP_UNROLL
      for (int n = 0; n < N; ++n) add(n, k, tap(k, n), tap(opposite, n));
    }
  };
  if (parity > 0) {
    for_pairs([&](int n, int64_t k, V a, V b) GRIDWARP_LAMBDA { sums[n] += (a + b) * weight(k); });
  } else if (parity < 0) {
    for_pairs([&](int n, int64_t k, V a, V b) GRIDWARP_LAMBDA { sums[n] += (a - b) * weight(k); });
  } else {
    for_pairs([&](int n, int64_t k, V a, V b) GRIDWARP_LAMBDA {
      sums[n] = mul_add(weight(k), a, sums[n]);
      others[n] = mul_add(weight(2 * radius - k), b, others[n]);
    });
    GRIDWARP_UNROLL
    for (int n = 0; n < N; ++n) sums[n] += others[n];
  }
  return sums;
}

// What each output of a pass reads: any number of elements of its line, under any padding.
class AxisTerms {
 public:
  explicit AxisTerms(const LinePass& pass)
      : axis_(axis_of<double>(pass.axis, 0)),
        in_double_{pass.map.shift, pass.map.scale, pass.map.offset},
        in_float_{static_cast<float>(pass.map.shift), static_cast<float>(pass.map.scale),
                  static_cast<float>(pass.map.offset)},
        kernel_(pass.kernel),
        fill_(fill_of(pass.axis, 0)),
        first_output_(pass.first_output),
        width_(kernel_ != nullptr ? pass.kernel_width : pass.axis.filter.taps),
        float_positions_(pass.float_positions) {}

  // No output has more terms.
  int64_t width() const { return width_; }

  // The element that a kernel's tap reads, or else kReadsZero or kReadsFill.
  GRIDWARP_INLINE int32_t source(int64_t tap) const {
    return static_cast<int32_t>(axis_.marked(axis_.source(static_cast<double>(tap))));
  }
  GRIDWARP_INLINE double outside(int32_t marker) const { return marker == kReadsFill ? fill_ : 0; }

  // Calls term(index, weight) for each element that an output reads. Returns what the fill adds
  // to a filter's sum. A kernel comes here only for its adjoint, which has no fill.
  template <class F, class Term>
  GRIDWARP_INLINE F for_each(int64_t output, const Term& term) const {
    output += first_output_;
    double to_fill = 0;
    if (kernel_ != nullptr) {
      GRIDWARP_NO_UNROLL
      for (int64_t k = 0, tap = output - width_ / 2; k < width_; ++k, ++tap) {
        if (const int32_t i = source(tap); i >= 0) term(i, static_cast<F>(kernel_[k]));
      }
    } else {
      const double p = float_positions_ ? in_float_.to_pixel(static_cast<float>(output))
                                        : in_double_.to_pixel(static_cast<double>(output));
      const auto stencil = any_axis_stencil(static_cast<int>(width_), p, axis_);
      GRIDWARP_UNROLL
      for (int k = 0; k < kMaxTaps; ++k) {
        if (stencil.index[k] >= 0) term(stencil.index[k], static_cast<F>(stencil.weight[k]));
      }
      to_fill = 1 - stencil.summary.unfilled;
    }
    return static_cast<F>(add_fill(0.0, to_fill, fill_));
  }

 private:
  Axis<double> axis_;
  Units<double> in_double_;
  Units<float> in_float_;
  const double* kernel_;
  double fill_;
  int64_t first_output_, width_;
  bool float_positions_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
