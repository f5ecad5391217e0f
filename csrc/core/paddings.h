// The paddings: what a tap outside the image reads. Code asks for a trait, never for a name.
#pragma once

#include <cstdint>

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
};

// clang-format off
inline constexpr Padding kPaddings[] = {
    // name        code  mirrors  clamps  wraps  fills  has_simple_edge
    {"zeros",      0,    false,   false,  false, false, true},
    {"border",     1,    false,   true,   false, false, true},
    {"reflection", 2,    true,    true,   false, false, true},
    {"circular",   3,    false,   false,  true,  false, false},
    {"constant",   4,    false,   false,  false, true,  true},
};
// clang-format on

}  // namespace gridwarp
