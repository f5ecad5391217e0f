// The position of one point, for code outside the tiles. It is compiled for the baseline only.
#pragma once

#include "core/stencil.h"

namespace gridwarp {

// In pixels, and zero past the rank.
Pack<double, kMaxRank> pixel_position(const Geometry<double>& geometry, int64_t item,
                                      int64_t point);

}  // namespace gridwarp
