// What the overrides of grid_sampler_2d and _3d share with those of their derivatives.
#pragma once

#include <torch/version.h>

#include "python/patch/override.h"

namespace gridwarp::patch {

constexpr bool torch_is_before(int minor) {
  return TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < minor;
}

constexpr double kStockCubic = -0.75;

// For a call whose mode, padding and align_corners start at argument `first`. There are none if
// the numbers are not stock's.
std::optional<ops::ParsedSampling> grid_sampler_options(const Call& call, size_t first);

// Autograd kernels that add the derivatives which this torch lacks.
std::vector<Override> grid_sampler_derivative_overrides(const std::string& forward_name);

// Whether stock's positions differ from ours in their last bit, which moves some of nearest's ties.
bool has_other_ties(at::IntArrayRef shape, at::ScalarType type, const ops::ParsedSampling& options);

}  // namespace gridwarp::patch
