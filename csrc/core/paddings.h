// The paddings: what a tap outside the image reads. Code asks for a trait, never for a name.
#pragma once

#include <cstdint>
#include <string_view>

namespace gridwarp {

// With none of the first four traits, an outside tap is dropped.
struct Padding {
  const char* name;
  uint8_t code;  // exported programs store it, so it never changes
  bool mirrors;  // at each end, again and again
  bool clamps;   // onto the outer pixel, after any mirroring
  bool wraps;    // with the length of the axis as its period
  bool fills;    // a dropped tap reads the fill
  // Opts into the CPU's short edge loops for nearest and linear, which only mirror, clamp and drop.
  bool has_simple_edge;
  // SciPy's `wrap`, in which the last pixel overlaps the first: the position has a period of one
  // pixel less than the axis. Only compat.scipy can ask for it.
  bool overlaps;
};

// clang-format off
inline constexpr Padding kPaddings[] = {
    // name        code  mirrors  clamps  wraps  fills  has_simple_edge  overlaps
    {"zeros",      0,    false,   false,  false, false, true,            false},
    {"border",     1,    false,   true,   false, false, true,            false},
    {"reflection", 2,    true,    true,   false, false, true,            false},
    {"circular",   3,    false,   false,  true,  false, false,           false},
    {"constant",   4,    false,   false,  false, true,  true,            false},
    {"wrap",       5,    true,    true,   false, false, true,            true},
};
// clang-format on

consteval Padding padding_named(std::string_view name) {
  const Padding* row = kPaddings;
  while (row->name != name) ++row;
  return *row;
}

// How many padded pixels a prefilter adds at each end of an axis, as SciPy's does. An axis that
// repeats needs none, and nor does one pixel that is clamped.
constexpr int kPrefilterMargin = 12;
constexpr int prefilter_margin(const Padding& padding, bool has_one_pixel) {
  const bool repeats = padding.mirrors || padding.wraps || (padding.clamps && has_one_pixel);
  return repeats ? 0 : kPrefilterMargin;
}

}  // namespace gridwarp
