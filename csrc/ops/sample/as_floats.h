// For a filter that needs_floats(): its sampler, after the image is converted or prefiltered. These
// are composed of primitives, and get their derivatives from those.
#pragma once

#include "ops/sample/sampling.h"

namespace gridwarp::ops {

// The coefficients of `image`, in `type`, with the margins that options.has_margins asks for.
Tensor spline_coefficients(const Tensor& image, const ParsedSampling& options, Constants fill,
                           at::ScalarType type);

// The arguments are those of the primitives, for an image of any dtype and without margins. Those
// get `margin_fill` where the padding has a fill.
Tensor sample_as_floats(const Tensor& input, const Tensor& coords, Sizes size,
                        ParsedSampling options, Constants constants, bool prefilter,
                        Constants margin_fill, const Tensor& memory = {});
Tensor splat_as_floats(const Tensor& values, const Tensor& grid, Sizes size, ParsedSampling options,
                       double cubic_a, bool prefilter);

}  // namespace gridwarp::ops
