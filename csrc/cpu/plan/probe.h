// Finds out how the points move through the image, by looking at a few pairs of neighbours.
#pragma once

#include "core/problem.h"
#include "cpu/tile/span.h"

namespace gridwarp {

Spread estimate_spread(const Sampling& s);

}  // namespace gridwarp
