// Points sorted by the rows that they reach, so that each band of the image's gradient sees only
// its own. See Note [Ownership].
#pragma once

#include "cpu/plan/threads.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Each image has `per_image` bins. A point whose taps lie in two of them is in both.
struct Bins {
  int shift;  // a bin has 2^shift rows, and the last one also those that are left over
  int64_t per_image, length;
  const int64_t* starts;  // of each bin in the two lists, and then their end
  View coordinates, values;

  Range band(int64_t bin) const {
    const int64_t number = bin % per_image;
    return {number << shift, number + 1 == per_image ? length : (number + 1) << shift};
  }
  // The call that scatters one bin, as a grid, to one image.
  Sampling sampling(const Sampling& whole, int64_t bin) const;
};

// Makes a few bins for each of `tasks`, where an image has the rows for that. The values become F.
template <class F>
Bins sort_into_bins(const Sampling& s, const View& values, int64_t tasks, Runtime& runtime);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
