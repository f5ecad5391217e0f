// An image in Fortran order runs along another axis than x. No load can then read a row of taps,
// and each point of a line reads another cache line and page. So dense work is done on a copy in C
// order.
#pragma once

#include "core/layout.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// The axis along which pixels lie closest in memory.
inline int fastest_axis(const Sampling& s, const Image& image) {
  const auto step = [&](int a) {
    return s.size[a] == 1 || image.stride[a] == 0 ? INT64_MAX : std::abs(image.stride[a]);
  };
  int fastest = 0;
  for (int a = 1; a < s.coords.rank; ++a) fastest = step(a) < step(fastest) ? a : fastest;
  return fastest;
}

// A copy of the image in C order where that saves time, and otherwise the image itself.
Image in_fast_order(const Sampling& s, const Image& image, Runtime& runtime);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
