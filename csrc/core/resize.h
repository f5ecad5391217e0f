// The index tables of resize, one entry at a time.
#pragma once

#include "core/axis.h"
#include "core/element.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Consecutive elements of an axis.
struct Run {
  int32_t first, count;
};

constexpr float kResizeCubicA = -0.75F;

// Splines are resized by line passes instead.
constexpr int kMostResizeTaps = 4;

// Positions are computed in P, which is float32 for nearest whatever the data.
template <class P>
struct ResizeAxis {
  int64_t input_size, output_size;
  P scale;
  Filter filter;
  CoordinateMode coordinate_mode;
  NearestMode nearest_mode;

  GRIDWARP_INLINE P position(int64_t output) const { return position_at(static_cast<P>(output)); }

  template <class V>
  GRIDWARP_INLINE V position_at(V j) const {
    return coordinate_mode == CoordinateMode::half_pixel ? (j + P(0.5)) * scale - P(0.5)
                                                         : j * scale;
  }

  // Nearest's choice for a position that lies `fraction` / `unit` past `index`.
  template <class N>
  GRIDWARP_INLINE int64_t rounded(int64_t index, N fraction, N unit) const {
    switch (nearest_mode) {
      case NearestMode::floor: return index;
      case NearestMode::ceil: return fraction > 0 ? index + 1 : index;
      case NearestMode::round_prefer_floor: return 2 * fraction > unit ? index + 1 : index;
      default: return 2 * fraction >= unit ? index + 1 : index;
    }
  }

  // This and the next are not yet clamped.
  GRIDWARP_INLINE int64_t nearest(int64_t output) const {
    if (input_size == output_size) return output;
    if (coordinate_mode == CoordinateMode::align_corners && output_size > 1) {
      const int64_t steps = output * (input_size - 1);
      return rounded(steps / (output_size - 1), steps % (output_size - 1), output_size - 1);
    }
    const P p = position(output);
    const P whole = Math<P>::floor(p);
    return rounded(static_cast<int64_t>(whole), p - whole, P{1});
  }

  GRIDWARP_INLINE int64_t first_tap(int64_t output) const {
    if (filter.taps == 1) return nearest(output);
    return static_cast<int64_t>(anchor(filter.taps, position(output))) + filter.first_tap;
  }

  GRIDWARP_INLINE int32_t clamped(int64_t index) const {
    return static_cast<int32_t>(clamp<int64_t>(index, 0, input_size - 1));
  }

  // The inputs that one output reads.
  GRIDWARP_INLINE Run inputs_of(int64_t output) const {
    const int64_t first = first_tap(output);
    return {clamped(first), clamped(first + filter.taps - 1) - clamped(first) + 1};
  }

  // Taps clamped onto the same input add up.
  GRIDWARP_INLINE P weight(int64_t output, int64_t input) const {
    const P p = position(output);
    const P t = p - anchor(filter.taps, p);
    P sum = 0;
    for (int k = 0; k < filter.taps; ++k) {
      if (clamped(first_tap(output) + k) == input)
        sum += filter_weight(filter.code, k, t, P{kResizeCubicA});
    }
    return sum;
  }

  // The first output whose tap `k` is at or past `input`. Taps never move backwards.
  GRIDWARP_INLINE int32_t first_reaching(int64_t input, int k) const {
    int64_t low = 0;
    int64_t high = output_size;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (clamped(first_tap(middle) + k) >= input) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return static_cast<int32_t>(low);
  }

  // The outputs that read one input.
  GRIDWARP_INLINE Run outputs_of(int64_t input) const {
    const int32_t first = first_reaching(input, filter.taps - 1);
    return {first, first_reaching(input + 1, 0) - first};
  }
};

// Taps of weight zero would spread NaN along an axis that does not change.
inline bool copies_axis(const Resizing& r, int axis) {
  return axis >= r.rank || r.input_size[axis] == r.output_size[axis];
}

template <class P>
P resize_scale(CoordinateMode mode, int64_t in, int64_t out) {
  const bool corners =
      mode == CoordinateMode::align_corners || mode == CoordinateMode::align_corners_float32;
  const int64_t ends = corners && out > 1 ? 1 : 0;
  return static_cast<P>(in - ends) / static_cast<P>(out - ends);
}

template <class P>
ResizeAxis<P> resize_axis_of(const Resizing& r, int axis) {
  const int64_t in = r.input_size[axis];
  const int64_t out = r.output_size[axis];
  return {in,
          out,
          resize_scale<P>(r.coordinate_mode, in, out),
          copies_axis(r, axis) ? filter_named("nearest") : r.filter,
          r.coordinate_mode,
          r.nearest_mode};
}

// What each element of the result gathers along one axis, in either direction.
template <class F>
struct ResizeTable {
  Run* runs;   // per element of the result
  Run* reads;  // per output of the forward direction
  F* weights;  // kMostResizeTaps per entry of `reads`; null for nearest
  bool adjoint;

  GRIDWARP_INLINE F weight(int64_t element, int k) const {
    if (weights == nullptr) return 1;
    if (!adjoint) return weights[element * kMostResizeTaps + k];
    const int64_t output = runs[element].first + k;
    return weights[output * kMostResizeTaps + (element - reads[output].first)];
  }

  // Fills entry `i`, for any i below the longer of the two sizes.
  template <class P>
  GRIDWARP_INLINE void fill(const ResizeAxis<P>& axis, int64_t i) const {
    if (adjoint && i < axis.input_size) runs[i] = axis.outputs_of(i);
    if (i >= axis.output_size) return;
    const Run run = reads[i] = axis.inputs_of(i);
    if (weights == nullptr) return;
    for (int k = 0; k < run.count; ++k) {
      weights[i * kMostResizeTaps + k] = static_cast<F>(axis.weight(i, run.first + k));
    }
  }
};

// Allocates the table of one axis, and has for_entries(table, axis, count) fill it.
template <class F, class ForEntries>
ResizeTable<F> resize_table_of(const Resizing& r, int axis, Runtime& runtime,
                               const ForEntries& for_entries) {
  const int64_t in = r.input_size[axis];
  const int64_t out = r.output_size[axis];
  const int64_t runs = r.adjoint ? out + in : out;
  const int64_t weights = r.filter.taps > 1 ? out * kMostResizeTaps : 0;
  auto* reads = static_cast<Run*>(runtime.scratch(runs * sizeof(Run) + weights * sizeof(F)));
  const ResizeTable<F> table{r.adjoint ? reads + out : reads, reads,
                             weights > 0 ? reinterpret_cast<F*>(reads + runs) : nullptr, r.adjoint};
  const int64_t entries = r.adjoint ? larger(in, out) : out;
  if (r.filter.taps == 1) {
    for_entries(table, resize_axis_of<float>(r, axis), entries);
  } else {
    for_entries(table, resize_axis_of<F>(r, axis), entries);
  }
  return table;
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
