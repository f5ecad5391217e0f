// How consecutive points move through the image. It steers the choice of path, never the result.
#pragma once

#include "core/math.h"
#include "core/problem.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

enum class Spread : uint8_t { along_rows, slanted, scattered };

// Looks at a few pairs of points.
Spread estimate_spread(const Sampling& s);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
