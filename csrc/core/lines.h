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

// What one element of a resampled line is made of.
template <class F>
struct Terms {
  int32_t index[kMaxTaps];  // negative when dropped
  F weight[kMaxTaps];
  F from_fill;

  template <class Line>
  GRIDWARP_INLINE auto sum(const Line& line) const {
    auto total = Line::all(from_fill);
    GRIDWARP_UNROLL
    for (int k = 0; k < kMaxTaps; ++k) {
      if (index[k] >= 0) total = Line::add_scaled(weight[k], line[index[k]], total);
    }
    return total;
  }

  // The adjoint of sum().
  template <class Line>
  GRIDWARP_INLINE void spread(const typename Line::Values& values, const Line& line) const {
    GRIDWARP_UNROLL
    for (int k = 0; k < kMaxTaps; ++k) {
      if (index[k] >= 0) line[index[k]] = Line::add_scaled(weight[k], values, line[index[k]]);
    }
  }
};

class LineSampler {
 public:
  explicit LineSampler(const LinePass& pass)
      : axis_(axis_of<double>(pass.axis, 0)),
        in_double_{pass.map.shift, pass.map.scale, pass.map.offset},
        in_float_{static_cast<float>(pass.map.shift), static_cast<float>(pass.map.scale),
                  static_cast<float>(pass.map.offset)},
        fill_(fill_of(pass.axis, 0)),
        first_output_(pass.first_output),
        taps_(pass.axis.filter.taps),
        float_positions_(pass.float_positions) {}

  template <class F>
  GRIDWARP_INLINE Terms<F> terms_of(int64_t output) const {
    output += first_output_;
    const double p = float_positions_ ? in_float_.to_pixel(static_cast<float>(output))
                                      : in_double_.to_pixel(static_cast<double>(output));
    const auto stencil = any_axis_stencil(taps_, p, axis_);
    Terms<F> terms;
    GRIDWARP_UNROLL
    for (int k = 0; k < kMaxTaps; ++k) {
      terms.index[k] = stencil.index[k];
      terms.weight[k] = static_cast<F>(stencil.weight[k]);
    }
    terms.from_fill = static_cast<F>(add_fill(0.0, 1 - stencil.summary.unfilled, fill_));
    return terms;
  }

 private:
  Axis<double> axis_;
  Units<double> in_double_;
  Units<float> in_float_;
  double fill_;
  int64_t first_output_;
  int taps_;
  bool float_positions_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
