// Where each output of resize lies in its input.
#pragma once

#include "core/axis.h"
#include "core/element.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

GRIDWARP_INLINE bool is_half_pixel(CoordinateMode mode) {
  return mode == CoordinateMode::half_pixel || mode == CoordinateMode::half_pixel_at_corner_scale;
}

// Beyond this, float32 cannot even tell the pixels of an axis apart.
constexpr int64_t kLongestCountedAxis = int64_t{1} << 23;

// Whether blending keeps float32 positions, which are those of F.interpolate.
inline bool suits_float_positions(int64_t in, int64_t out) {
  return in <= kLongestFloatAxis && out <= kLongestCountedAxis;
}

// Positions are computed in P, which is float32 for nearest whatever the data.
template <class P>
struct ResizeAxis {
  int64_t input_size, output_size;
  P scale, cubic_a;
  Filter filter;
  CoordinateMode coordinate_mode;
  NearestMode nearest_mode;
  double double_scale;  // 0 without Resizing::double_positions, or an axis that needs them

  GRIDWARP_INLINE P position(int64_t output) const { return position_at(static_cast<P>(output)); }

  template <class V>
  GRIDWARP_INLINE V position_at(V j) const {
    return is_half_pixel(coordinate_mode) ? (j + P(0.5)) * scale - P(0.5) : j * scale;
  }

  // Nearest's choice for a position that lies `fraction` / `unit` past `index`.
  template <class I, class V, class N>
  GRIDWARP_INLINE I rounded(I index, V fraction, N unit) const {
    switch (nearest_mode) {
      case NearestMode::floor: return index;
      case NearestMode::ceil: return fraction > 0 ? index + 1 : index;
      case NearestMode::round_prefer_floor: return 2 * fraction > unit ? index + 1 : index;
      default: return 2 * fraction >= unit ? index + 1 : index;
    }
  }

  // Whether nearest() only rounds position().
  bool has_float_nearest() const {
    return input_size != output_size && coordinate_mode != CoordinateMode::align_corners &&
           double_scale == 0;
  }

  // The input that nearest picks. It may lie outside the axis.
  GRIDWARP_INLINE int64_t nearest(int64_t output) const {
    if (input_size == output_size && scale == 1) return output;
    if (coordinate_mode == CoordinateMode::align_corners && output_size > 1) {
      const int64_t steps = output * (input_size - 1);
      return rounded(steps / (output_size - 1), steps % (output_size - 1), output_size - 1);
    }
    const auto nearest_to = [&]<class Q>(Q p) GRIDWARP_LAMBDA {
      const Q whole = Math<Q>::floor(p);
      return rounded(static_cast<int64_t>(whole), p - whole, Q{1});
    };
    if (double_scale == 0) return nearest_to(position(output));
    const double half = is_half_pixel(coordinate_mode) ? 0.5 : 0;
    const double p = (static_cast<double>(output) + half) * double_scale - half;
    return larger(input_size, output_size) > kLongestCountedAxis ? nearest_to(p)
                                                                 : nearest_to(static_cast<P>(p));
  }

  GRIDWARP_INLINE int32_t clamped(int64_t index) const {
    return static_cast<int32_t>(clamp<int64_t>(index, 0, input_size - 1));
  }
};

// Whether each output reads 1, 2 or 4 taps, with the samplers' weights.
inline bool is_plain(const ResizeMethod& options) {
  return !options.antialias && is_common_count(options.filter.taps);
}

// Taps of weight zero would spread NaN along an axis that does not change. But F.interpolate's
// nearest and plain cubic follow a scale factor even where it leaves the length as it is.
inline bool copies_axis(const Resizing& r, int axis) {
  if (axis >= r.rank) return true;
  const bool is_scaled = r.scale_factor[axis] != 0 && r.scale_factor[axis] != 1;
  return r.input_size[axis] == r.output_size[axis] && r.filter.interpolates &&
         !(is_scaled && r.filter.taps != 2 && is_plain(r));
}

inline bool has_long_axis(const Resizing& r) {
  bool is_long = false;
  for (int a = 0; a < r.rank; ++a) {
    is_long |= !copies_axis(r, a) && !suits_float_positions(r.input_size[a], r.output_size[a]);
  }
  return is_long;
}

inline int resized_axes(const Resizing& r) {
  int count = 0;
  for (int a = 0; a < kMaxRank; ++a) count += copies_axis(r, a) ? 0 : 1;
  return count;
}

// The same work as lines along `axis`. It leaves every other axis at its size in `sizes`.
inline Resizing along_axis(const Resizing& r, int axis, const int64_t* sizes) {
  Resizing lines = r;
  lines.rank = 1;
  for (int a = 0; a < kMaxRank; ++a) {
    if (a != axis) (a < axis ? lines.inner : lines.outer) *= sizes[a];
    lines.input_size[a] = a == 0 ? r.input_size[axis] : 1;
    lines.output_size[a] = a == 0 ? r.output_size[axis] : 1;
    lines.scale_factor[a] = a == 0 ? r.scale_factor[axis] : 0;
  }
  return lines;
}

// How many inputs lie between two outputs.
template <class P>
P resize_scale(CoordinateMode mode, int64_t in, int64_t out, double factor = 0) {
  if (mode == CoordinateMode::asymmetric || mode == CoordinateMode::half_pixel) {
    return factor != 0 ? static_cast<P>(1 / factor) : static_cast<P>(in) / static_cast<P>(out);
  }
  return out > 1 ? static_cast<P>(in - 1) / static_cast<P>(out - 1) : 0;
}

template <class P>
ResizeAxis<P> resize_axis_of(const Resizing& r, int axis) {
  const int64_t in = r.input_size[axis];
  const int64_t out = r.output_size[axis];
  const double factor = copies_axis(r, axis) ? 0 : r.scale_factor[axis];
  return {in,
          out,
          resize_scale<P>(r.coordinate_mode, in, out, factor),
          static_cast<P>(r.cubic_a),
          copies_axis(r, axis) ? filter_named("nearest") : r.filter,
          r.coordinate_mode,
          r.nearest_mode,
          r.double_positions || larger(in, out) > kLongestCountedAxis
              ? resize_scale<double>(r.coordinate_mode, in, out, factor)
              : 0};
}

// Whether `value` replaces the best so far. As in torch.argmax, the first NaN beats everything.
template <class V>
GRIDWARP_INLINE auto beats(V value, V best) {
  return ((value <= best) == 0) & (best <= best);  // NOLINT(misc-redundant-expression)
}

inline const int64_t* from_size(const Resizing& r) {
  return r.adjoint ? r.output_size : r.input_size;
}

inline const int64_t* to_size(const Resizing& r) {
  return r.adjoint ? r.input_size : r.output_size;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
