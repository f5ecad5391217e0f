// The weights that give a uint8 image the bits of F.interpolate. They are integers of 16 bits, with
// one binary point for a whole axis. The width is resized first, and rounded to bytes.
#pragma once

#include "core/resize_weights.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// The binary point lies at most so many bits up. It is known only once every output is weighed, so
// until then a weight is `fine`: truncated to one bit more, which still rounds correctly.
constexpr int kMostByteShift = 22;

// An output's sum is shifted down by `shift` bits.
GRIDWARP_INLINE int32_t rounded_weight(int32_t fine, int shift) {
  const int32_t size = (((fine < 0 ? -fine : fine) >> (kMostByteShift - shift)) + 1) >> 1;
  return fine < 0 ? -size : size;
}

GRIDWARP_INLINE int shift_for(int32_t largest_fine) {
  int shift = kMostByteShift;
  while (rounded_weight(largest_fine, shift) > INT16_MAX) --shift;
  return shift;
}

class ByteWeights {
 public:
  ByteWeights() = default;
  ByteWeights(const Resizing& r, int axis)
      : axis_(resize_axis_of<double>(r, axis)),
        widens_(r.antialias && !copies_axis(r, axis)),
        stretch_(widens_ ? larger(axis_.scale, 1.0) : 1) {}

  GRIDWARP_INLINE int64_t output_size() const { return axis_.output_size; }
  // No output reads more inputs than this.
  GRIDWARP_INLINE int64_t width() const {
    return smaller(static_cast<int64_t>(axis_.filter.taps * stretch_) + 2, axis_.input_size);
  }

  struct Weighed {
    Run inputs;
    int32_t largest;  // of the weights, and of their parts where several taps fall on one input
  };

  // Writes a fine weight for each of the output's inputs. `exact` is scratch of the same length.
  GRIDWARP_INLINE Weighed weigh(int64_t output, double* exact, int32_t* fine) const {
    constexpr double kOne = 2 << kMostByteShift;
    double total = 1;
    double largest = 0;
    const Run inputs =
        widens_ ? weigh_widened(output, exact, total) : weigh_plain(output, exact, largest);
    auto most = static_cast<int32_t>(largest * kOne);
    for (int k = 0; k < inputs.count; ++k) {
      fine[k] = static_cast<int32_t>((widens_ ? exact[k] / total : exact[k]) * kOne);
      most = larger(fine[k], most);
    }
    return {inputs, most};
  }

 private:
  GRIDWARP_INLINE double profile(double distance) const {
    return filter_profile(axis_.filter.code, distance, axis_.cubic_a);
  }

  static GRIDWARP_INLINE int64_t nearest_edge(double p) {
    return static_cast<int64_t>(Math<double>::floor(p + 0.5));
  }

  // Taps outside the image are dropped.
  GRIDWARP_INLINE Run weigh_widened(int64_t output, double* exact, double& total) const {
    const double centre = axis_.scale * (static_cast<double>(output) + 0.5);
    const double reach = axis_.filter.taps * stretch_ / 2;
    const double inverse = 1 / stretch_;
    const int32_t first = axis_.clamped(nearest_edge(centre - reach));
    const int32_t count = axis_.clamped(nearest_edge(centre + reach) - 1) - first + 1;
    for (int k = 0; k < count; ++k) exact[k] = profile((first + k - centre + 0.5) * inverse);
    total = 0;
    for (int k = 0; k < count; ++k) total += exact[k];
    return {first, count};
  }

  // Taps outside the image fall on its edge.
  GRIDWARP_INLINE Run weigh_plain(int64_t output, double* exact, double& largest) const {
    // Stock takes the floor in float32, which up to here moves an output by less than 1e-3 pixel.
    constexpr int64_t kLongestRoundedAxis = 32768;
    const int taps = axis_.filter.taps;
    if (taps == 1) {
      exact[0] = 1;
      return {static_cast<int32_t>(output), 1};
    }
    // Stock's compiler fuses this, which decides the weights that lie on a tie.
    const double half = is_half_pixel(axis_.coordinate_mode) ? 0.5 : 0;
    const double p = std::fma(axis_.scale, static_cast<double>(output) + half, -half);
    const double whole =
        Math<double>::floor(axis_.input_size <= kLongestRoundedAxis ? static_cast<float>(p) : p);
    const double past = larger(p - whole, 0.0);
    const int64_t anchor = static_cast<int64_t>(whole);
    const int32_t first = axis_.clamped(anchor + 1 - taps / 2);
    int32_t last = first - 1;
    for (int tap = 1 - taps / 2; tap <= taps / 2; ++tap) {
      const int32_t input = axis_.clamped(anchor + tap);
      const double weight = profile(tap - past) + (input == last ? exact[input - first] : 0);
      exact[input - first] = weight;
      largest = larger(weight, largest);
      last = input;
    }
    return {first, last - first + 1};
  }

  ResizeAxis<double> axis_;
  bool widens_;
  double stretch_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
