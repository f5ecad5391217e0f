// The paddings: what a tap outside the image reads. PaddedAxis::source() is the rule for all.
#pragma once

#include <string_view>

#include "core/math.h"

namespace gridwarp {

struct Padding {
  enum Rule : uint8_t {
    drop,               // the tap reads zero, or the fill
    clamp,              // onto the outer pixel
    wrap,               // with the length of the axis as its period
    mirror_at_centres,  // of the outer pixels: a b c | b a
    mirror_at_edges,    // a b c | c b
    mirror_by_corners,  // at the centres with align_corners, and otherwise at the edges
  };

  const char* name = "";
  uint8_t code = 0;  // exported programs store it, so it never changes
  Rule rule = drop;
  bool fills = false;
  // SciPy's `wrap`, in which the last pixel overlaps the first: the position has a period of one
  // pixel less than the axis. Only compat.scipy can ask for it.
  bool overlaps = false;

  // These follow from the rule. A CUDA thread tests a flag in fewer instructions than a number.
  bool wraps = rule == wrap, mirrors = rule > wrap;
  bool clamps = rule == clamp || mirrors;  // a mirrored position can lie half a pixel outside

  GRIDWARP_INLINE constexpr bool repeats() const { return mirrors || wraps; }
  GRIDWARP_INLINE constexpr bool mirrors_at_centres(bool align_corners) const {
    return rule == mirror_at_centres || (rule == mirror_by_corners && align_corners);
  }
};

// clang-format off
inline constexpr Padding kPaddings[] = {
    // name        code  rule                        fills  overlaps
    {"zeros",      0,    Padding::drop,              false, false},
    {"border",     1,    Padding::clamp,             false, false},
    {"reflection", 2,    Padding::mirror_by_corners, false, false},
    {"circular",   3,    Padding::wrap,              false, false},
    {"constant",   4,    Padding::drop,              true,  false},
    {"wrap",       5,    Padding::mirror_at_centres, false, true},
};
// clang-format on

inline namespace GRIDWARP_TARGET {

consteval Padding padding_named(std::string_view name) {
  const Padding* row = kPaddings;
  while (row->name != name) ++row;
  return *row;
}

// How many padded pixels a prefilter adds at each end of an axis, as SciPy's does. An axis that
// repeats needs none, and nor does one pixel that is clamped.
constexpr int kPrefilterMargin = 12;
constexpr int prefilter_margin(const Padding& padding, bool has_one_pixel) {
  return padding.repeats() || (padding.clamps && has_one_pixel) ? 0 : kPrefilterMargin;
}

// In place of an index, for a dropped tap. Of a tap's axes, the lowest decides what it reads.
constexpr int kReadsZero = -1;
constexpr int kReadsFill = -2;

// Indices are whole numbers of type Q, or vectors of them.
template <class Q>
struct PaddedAxis {
  Q last;                     // the index of the last pixel
  Q low_mirror, high_mirror;  // where a mirror turns
  Q period, inverse_period;   // of a padding that repeats
  Padding padding;

  // Removes whole periods without rounding. Needs |p| <= kExactRange.
  template <class V>
  GRIDWARP_INLINE V nearest_period(V p) const {
    return p - Math<V>::round_even(p * inverse_period) * period;
  }

  // Folds a position within half a period of zero, and negates `direction` at each turn.
  template <class V>
  GRIDWARP_INLINE V mirror(V p, V& direction) const {
    const auto below = p < low_mirror;
    p = below ? 2 * low_mirror - p : p;
    const auto above = p > high_mirror;
    direction = below != above ? -direction : direction;
    return above ? 2 * high_mirror - p : p;
  }

  // The pixel that a tap reads. The index of a dropped tap stays outside the image.
  template <class V>
  GRIDWARP_INLINE V source(V index) const {
    if (padding.wraps) {
      index = nearest_period(index);
      return index < 0 ? index + period : index;
    }
    V unused{};
    if (padding.mirrors) index = mirror(nearest_period(index), unused);
    return padding.clamps ? clamp(index, V{}, broadcast<V>(last)) : index;
  }

  // A result of source(), with kReadsZero or kReadsFill for a dropped tap.
  template <class V>
  GRIDWARP_INLINE V marked(V index) const {
    const V dropped = broadcast<V>(padding.fills ? kReadsFill : kReadsZero);
    return ((index >= 0) & (index <= last)) ? index : dropped;
  }
};

template <class Q>
PaddedAxis<Q> padded_axis(const Padding& padding, int64_t size, bool align_corners) {
  const auto length = static_cast<double>(size);
  const double rim = padding.mirrors_at_centres(align_corners) ? 0 : 0.5;
  const double period = padding.wraps ? length : larger(2 * (length - 1 + 2 * rim), 1.0);
  return {static_cast<Q>(length - 1), static_cast<Q>(-rim),       static_cast<Q>(length - 1 + rim),
          static_cast<Q>(period),     static_cast<Q>(1 / period), padding};
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
