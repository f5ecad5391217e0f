// Which inputs each output of resize reads along one axis, and with what weights.
#pragma once

#include "core/profiles.h"
#include "core/resize.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Consecutive elements of an axis.
struct Run {
  int32_t first, count;

  GRIDWARP_INLINE int32_t end() const { return first + count; }
};

// The first three clamp a fixed number of taps. `profile` is Lanczos, and all that is antialiased.
enum class Weighing : uint8_t { nearest, linear, cubic, area, profile };

// The methods take the weighing as an argument, so that a loop can pass it as a constant.
template <class F>
class AxisWeights {
 public:
  AxisWeights() = default;
  AxisWeights(const Resizing& r, int axis)
      : axis_(resize_axis_of<double>(r, axis)),
        in_float_(resize_axis_of<float>(r, axis)),
        has_float_positions_(!sums_in_double(r.dtype) &&
                             suits_float_positions(input_size(), output_size())),
        is_lanczos_(r.kernel == ResizeKernel::lanczos),
        drops_outside_(r.antialias),
        weighing_(weighing_of(r, axis_.filter)) {
    const double ratio = static_cast<double>(input_size()) / static_cast<double>(output_size());
    const bool spans_corners = r.coordinate_mode == CoordinateMode::align_corners ||
                               r.coordinate_mode == CoordinateMode::align_corners_float32;
    const double scale = has_float_positions_ ? in_float_.scale : axis_.scale;
    const double stretch = r.antialias ? larger<double>(spans_corners ? ratio : scale, 1) : 1;
    inverse_stretch_ = 1 / stretch;
    reach_ = stretch * (is_lanczos_ ? kLanczosLobes : axis_.filter.taps / 2.0);
    double most = axis_.filter.taps;
    if (weighing_ == Weighing::area) most = ratio + 2;
    if (weighing_ == Weighing::profile) most = 2 * reach_ + 2;
    width_ = static_cast<int64_t>(smaller(most, static_cast<double>(input_size())));
  }

  GRIDWARP_INLINE Weighing weighing() const { return weighing_; }
  GRIDWARP_INLINE int64_t input_size() const { return axis_.input_size; }
  GRIDWARP_INLINE int64_t output_size() const { return axis_.output_size; }
  // No output reads more inputs than this.
  GRIDWARP_INLINE int64_t width() const { return width_; }

  // Neither end of the run ever moves backwards from one output to the next.
  GRIDWARP_INLINE Run inputs_of(Weighing weighing, int64_t output) const {
    const Taps taps = taps_of(weighing, output);
    const int32_t first = axis_.clamped(taps.first);
    return {first, axis_.clamped(taps.last) - first + 1};
  }

  // Writes a weight for each input of `run`, which is inputs_of(output).
  GRIDWARP_INLINE void weigh(Weighing weighing, int64_t output, Run run, F* weights) const {
    switch (weighing) {
      case Weighing::linear: return weigh_taps<2>(output, run, weights);
      case Weighing::cubic: return weigh_taps<4>(output, run, weights);
      case Weighing::profile: return weigh_profile(output, run, weights);
      case Weighing::nearest: weights[0] = 1; return;
      case Weighing::area:
        for (int k = 0; k < run.count; ++k) weights[k] = 1 / static_cast<F>(run.count);
    }
  }

  // For area and antialiasing: that of one input, before it is divided by the sum of all.
  double weight_of(int64_t output, int64_t input) const {
    if (weighing_ == Weighing::area) return 1;
    return profile((static_cast<double>(input) - position(output)) * inverse_stretch_);
  }

  // The outputs that read any of these inputs.
  GRIDWARP_INLINE Run outputs_of(Run inputs) const {
    const int32_t first = first_output([&](Run run) { return run.end() > inputs.first; });
    return {first, first_output([&](Run run) { return run.first >= inputs.end(); }) - first};
  }

 private:
  // Not yet clamped.
  struct Taps {
    int64_t first, last;
  };

  static Weighing weighing_of(const Resizing& r, const Filter& filter) {
    if (filter.taps == 1) return Weighing::nearest;
    if (r.kernel == ResizeKernel::area) return Weighing::area;
    if (!is_plain(r)) return Weighing::profile;
    return filter.taps == 2 ? Weighing::linear : Weighing::cubic;
  }

  static GRIDWARP_INLINE int64_t whole_below(double p) {
    return static_cast<int64_t>(Math<double>::floor(p));
  }

  GRIDWARP_INLINE double position(int64_t output) const {
    return has_float_positions_ ? in_float_.position(output) : axis_.position(output);
  }

  GRIDWARP_INLINE Taps taps_of(Weighing weighing, int64_t output) const {
    if (weighing == Weighing::nearest) {
      const int64_t index = in_float_.nearest(output);
      return {index, index};
    }
    if (weighing == Weighing::area) {
      return {output * input_size() / output_size(),
              ((output + 1) * input_size() - 1) / output_size()};
    }
    const double p = position(output);
    if (weighing == Weighing::profile)
      return {whole_below(p - reach_) + 1, whole_below(p + reach_)};
    const int radius = weighing == Weighing::linear ? 1 : 2;
    return {whole_below(p) + 1 - radius, whole_below(p) + radius};
  }

  // Taps that are clamped onto one input add up.
  template <int T>
  GRIDWARP_INLINE void weigh_taps(int64_t output, Run run, F* weights) const {
    const double p = position(output);
    auto own = filter_weights<T>(kCodeOfRow<kRowWith<T>>, static_cast<F>(p - anchor(T, p)), 0,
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

  GRIDWARP_INLINE double profile(double distance) const {
    if (is_lanczos_) return lanczos(distance);
    return axis_.filter.taps == 2 ? tent(distance) : keys<double>(distance, axis_.cubic_a);
  }

  GRIDWARP_INLINE void weigh_profile(int64_t output, Run run, F* weights) const {
    const double p = position(output);
    const Taps taps =
        drops_outside_ ? Taps{run.first, run.end() - 1} : taps_of(Weighing::profile, output);
    for (int k = 0; k < run.count; ++k) weights[k] = 0;
    double total = 0;
    for (int64_t i = taps.first; i <= taps.last; ++i) {
      const auto weight = static_cast<F>(profile((static_cast<double>(i) - p) * inverse_stretch_));
      weights[axis_.clamped(i) - run.first] += weight;
      total += weight;
    }
    const double inverse = total != 0 ? 1 / total : 0;
    for (int k = 0; k < run.count; ++k) weights[k] = static_cast<F>(weights[k] * inverse);
    // Rounding can put the position of a very long axis out of reach of its last input.
    if (total == 0) weights[run.count - 1] = 1;
  }

  template <class Predicate>
  GRIDWARP_INLINE int32_t first_output(const Predicate& holds) const {
    int64_t low = 0;
    int64_t high = output_size();
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (holds(inputs_of(weighing_, middle))) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return static_cast<int32_t>(low);
  }

  ResizeAxis<double> axis_;
  ResizeAxis<float> in_float_;
  bool has_float_positions_, is_lanczos_, drops_outside_;
  Weighing weighing_;
  double inverse_stretch_, reach_;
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
  const double most = r.adjoint ? 4096 : r.kernel == ResizeKernel::area ? 40 : 128;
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
  const int32_t first = axis.inputs_of(axis.weighing(), results.first).first;
  return {results, {first, axis.inputs_of(axis.weighing(), results.end() - 1).end() - first}};
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
