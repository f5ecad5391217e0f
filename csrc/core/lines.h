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

  // Calls term(index, weight) for each element that an output reads. Returns what the fill adds.
  template <class F, class Term>
  GRIDWARP_INLINE F for_each(int64_t output, const Term& term) const {
    output += first_output_;
    double to_fill = 0;
    if (kernel_ != nullptr) {
      GRIDWARP_NO_UNROLL
      for (int64_t k = 0, tap = output - width_ / 2; k < width_; ++k, ++tap) {
        const double index = axis_.marked(axis_.source(static_cast<double>(tap)));
        if (index >= 0) term(static_cast<int32_t>(index), static_cast<F>(kernel_[k]));
        if (index == kReadsFill) to_fill += kernel_[k];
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
