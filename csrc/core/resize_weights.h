// Which inputs each output of resize reads along one axis, and with what weights.
#pragma once

#include "core/resize.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Consecutive elements of an axis.
struct Run {
  int32_t first, count;

  GRIDWARP_INLINE int32_t end() const { return first + count; }
};

// The methods take fixed_taps() as an argument, so that a loop can pass it as a constant.
template <class F>
class AxisWeights {
 public:
  AxisWeights() = default;
  AxisWeights(const Resizing& r, int axis)
      : axis_(resize_axis_of<double>(r, axis)),
        in_float_(resize_axis_of<float>(r, axis)),
        has_float_positions_(!sums_in_double(r.dtype) &&
                             suits_float_positions(input_size(), output_size())),
        weighs_overlap_(r.filter.code == filter_named("box").code),
        drops_outside_(r.antialias),
        fixed_taps_(is_plain(r) || axis_.filter.taps == 1 ? axis_.filter.taps : 0) {
    const double ratio = static_cast<double>(input_size()) / static_cast<double>(output_size());
    const bool spans_corners = r.coordinate_mode == CoordinateMode::align_corners ||
                               r.coordinate_mode == CoordinateMode::align_corners_float32;
    const double scale = has_float_positions_ ? in_float_.scale : axis_.scale;
    const double stretch = r.antialias ? larger<double>(spans_corners ? ratio : scale, 1) : 1;
    growth_ = 1 / ratio;
    inverse_stretch_ = 1 / stretch;
    reach_ = stretch * axis_.filter.taps / 2;
    const double most = fixed_taps_ > 0 ? fixed_taps_ : (is_mean() ? ratio : 2 * reach_) + 2;
    width_ = static_cast<int64_t>(smaller(most, static_cast<double>(input_size())));
  }

  // 1, 2 or 4 if every output has so many taps, and otherwise 0.
  GRIDWARP_INLINE int fixed_taps() const { return fixed_taps_; }
  GRIDWARP_INLINE bool is_mean() const { return axis_.filter.taps == 0; }
  GRIDWARP_INLINE int64_t input_size() const { return axis_.input_size; }
  GRIDWARP_INLINE int64_t output_size() const { return axis_.output_size; }
  // No output reads more inputs than this.
  GRIDWARP_INLINE int64_t width() const { return width_; }

  // Neither end of the run ever moves backwards from one output to the next.
  GRIDWARP_INLINE Run inputs_of(int fixed_taps, int64_t output) const {
    const Taps taps = taps_of(fixed_taps, output);
    const int32_t first = axis_.clamped(taps.first);
    return {first, axis_.clamped(taps.last) - first + 1};
  }

  // Writes a weight for each input of `run`, which is inputs_of(output).
  GRIDWARP_INLINE void weigh(int fixed_taps, int64_t output, Run run, F* weights) const {
    if (fixed_taps == 2) return weigh_taps<2>(output, run, weights);
    if (fixed_taps == 4) return weigh_taps<4>(output, run, weights);
    if (fixed_taps == 0 && !is_mean()) return weigh_profile(output, run, weights);
    const auto total = static_cast<F>(weighs_overlap_ ? input_size() : run.count);
    for (int k = 0; k < run.count; ++k) {
      weights[k] = fixed_taps == 1 ? 1 : static_cast<F>(share(output, run.first + k)) / total;
    }
  }

  // One input's weight before it is divided by the sum of all. Only without fixed taps.
  double weight_of(int64_t output, int64_t input) const {
    return is_mean() ? static_cast<double>(share(output, input)) : profile(input, position(output));
  }

  // The outputs that read any of these inputs.
  GRIDWARP_INLINE Run outputs_of(Run inputs) const {
    const int32_t first =
        first_output(inputs.first, [&](Run run) { return run.end() > inputs.first; });
    return {first,
            first_output(inputs.end(), [&](Run run) { return run.first >= inputs.end(); }) - first};
  }

 private:
  // The ends of an output's window, which may lie outside the axis.
  struct Taps {
    int64_t first, last;
  };

  // An input's weight in a mean. An overlap counts in units of 1 / output_size() pixels.
  GRIDWARP_INLINE int64_t share(int64_t output, int64_t input) const {
    if (!weighs_overlap_) return 1;
    return smaller((input + 1) * output_size(), (output + 1) * input_size()) -
           larger(input * output_size(), output * input_size());
  }

  static GRIDWARP_INLINE int64_t whole_below(double p) {
    return static_cast<int64_t>(Math<double>::floor(p));
  }

  GRIDWARP_INLINE double position(int64_t output) const {
    return has_float_positions_ ? in_float_.position(output) : axis_.position(output);
  }

  GRIDWARP_INLINE Taps taps_of(int fixed_taps, int64_t output) const {
    if (fixed_taps == 1) {
      const int64_t index = in_float_.nearest(output);
      return {index, index};
    }
    if (fixed_taps == 0 && is_mean()) {
      return {output * input_size() / output_size(),
              ((output + 1) * input_size() - 1) / output_size()};
    }
    const double p = position(output);
    if (fixed_taps == 0) return {whole_below(p - reach_) + 1, whole_below(p + reach_)};
    return {whole_below(p) + 1 - fixed_taps / 2, whole_below(p) + fixed_taps / 2};
  }

  // Taps that are clamped onto one input add up.
  template <int T>
  GRIDWARP_INLINE void weigh_taps(int64_t output, Run run, F* weights) const {
    const double p = position(output);
    auto own = filter_weights<T>(axis_.filter.code, static_cast<F>(p - anchor(T, p)), 0,
                                 static_cast<F>(axis_.cubic_a));
    // Two weights that add up to exactly 1 keep a flat region exactly flat.
    if constexpr (T == 2) own[1] = 1 - own[0];
    if (run.count == T) {
      GRIDWARP_UNROLL
      for (int k = 0; k < T; ++k) weights[k] = own[k];
      return;
    }
    for (int k = 0; k < run.count; ++k) weights[k] = 0;
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) {
      weights[axis_.clamped(whole_below(p) + kFirstTap<T> + k) - run.first] += own[k];
    }
  }

  GRIDWARP_INLINE double profile(int64_t input, double p) const {
    const double distance = (static_cast<double>(input) - p) * inverse_stretch_;
    return filter_profile(axis_.filter.code, distance, axis_.cubic_a);
  }

  GRIDWARP_INLINE void weigh_profile(int64_t output, Run run, F* weights) const {
    const double p = position(output);
    const Taps taps = drops_outside_ ? Taps{run.first, run.end() - 1} : taps_of(0, output);
    for (int k = 0; k < run.count; ++k) weights[k] = 0;
    double total = 0;
    for (int64_t i = taps.first; i <= taps.last; ++i) {
      const auto weight = static_cast<F>(profile(i, p));
      weights[axis_.clamped(i) - run.first] += weight;
      total += weight;
    }
    const double inverse = total != 0 ? 1 / total : 0;
    for (int k = 0; k < run.count; ++k) weights[k] = static_cast<F>(weights[k] * inverse);
    // Rounding can put the position of a very long axis out of reach of its last input.
    if (total == 0) weights[run.count - 1] = 1;
  }

  // The answer lies close to the place of `input`. So the search starts there with steps that
  // double, and only halves what is left once a step would overshoot.
  template <class Predicate>
  GRIDWARP_INLINE int32_t first_output(int32_t input, const Predicate& holds) const {
    int64_t low = 0;
    int64_t high = output_size();
    auto tried = static_cast<int64_t>(input * growth_);
    for (int64_t step = 1; low < high; step = smaller(2 * step, high)) {
      if (tried < low || tried >= high) tried = (low + high) / 2;
      if (holds(inputs_of(fixed_taps_, tried))) {
        high = tried;
        tried -= step;
      } else {
        low = tried + 1;
        tried += step;
      }
    }
    return static_cast<int32_t>(low);
  }

  ResizeAxis<double> axis_;
  ResizeAxis<float> in_float_;
  bool has_float_positions_, weighs_overlap_, drops_outside_;
  int fixed_taps_;
  double growth_, inverse_stretch_, reach_;
  int64_t width_;
};

// About how many terms an element of the result has along one axis.
inline double terms_along(const Resizing& r, int axis) {
  if (copies_axis(r, axis)) return 1;
  const double growth =
      static_cast<double>(r.output_size[axis]) / static_cast<double>(r.input_size[axis]);
  return static_cast<double>(AxisWeights<float>(r, axis).width()) * (r.adjoint ? growth : 1);
}

// Terms are added one after another, so in float32 the error of a mean grows with its window.
inline bool sums_in_double(const Resizing& r) {
  if (sums_in_double(r.dtype)) return true;
  if (is_plain(r) && !r.adjoint) return false;
  const double most = r.adjoint ? 4096 : r.filter.taps == 0 ? 40 : 128;
  return larger(terms_along(r, 0), terms_along(r, 1) * terms_along(r, 2)) > most;
}

// A part of an axis of the result, and the part of the source that it reads. Long axes are done a
// segment at a time, so that their tables stay small.
struct Segment {
  Run results, sources;
};

// Number `number`, when the result is cut into segments of `length`.
template <class F>
Segment segment_of(const AxisWeights<F>& axis, bool adjoint, int64_t number, int64_t length) {
  const int64_t size = adjoint ? axis.input_size() : axis.output_size();
  const Run results{static_cast<int32_t>(number * length),
                    static_cast<int32_t>(smaller(length, size - number * length))};
  if (adjoint) return {results, axis.outputs_of(results)};
  const int32_t first = axis.inputs_of(axis.fixed_taps(), results.first).first;
  return {results, {first, axis.inputs_of(axis.fixed_taps(), results.end() - 1).end() - first}};
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
