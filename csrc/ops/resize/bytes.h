// uint8 images with the bits of F.interpolate.
#pragma once

#include "ops/common/primitives.h"

namespace gridwarp::ops {

// Whether stock has integer weights for this call, and they are accurate.
bool suits_byte_weights(const Resizing& r);

// `result` must be dense.
void resize_with_byte_weights(Resizing r, const Tensor& input, const Tensor& result);

}  // namespace gridwarp::ops
