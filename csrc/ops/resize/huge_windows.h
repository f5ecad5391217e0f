// Resizes in which an output reads so many inputs that a table of weights would outgrow the data.
#pragma once

#include <optional>

#include "ops/common/primitives.h"

namespace gridwarp::ops {

std::optional<int> axis_with_huge_windows(const Resizing& r);

// `r` describes the call, and needs no pointers.
void resize_with_huge_windows(const Resizing& r, int axis, const Tensor& from, const Tensor& to);

}  // namespace gridwarp::ops
