// A spline's sampler reads coefficients in float32 or float64. These compose it with the step from
// an image to those, and so have derivatives of any order.
#pragma once

#include "ops/sample/sampling.h"

namespace gridwarp::ops {

// The coefficients of `image`, in `type`, with the margins that options.has_margins asks for.
Tensor spline_coefficients(const Tensor& image, const Options& options, Constants fill,
                           at::ScalarType type);

// The arguments are those of the primitives, for an image of any dtype and without margins. Those
// get `margin_fill` where the padding has a fill.
Tensor sample_spline(const Tensor& input, const Tensor& coords, Sizes size, Options options,
                     Constants constants, bool prefilter, Constants margin_fill,
                     const Tensor& memory = {});
Tensor splat_spline(const Tensor& values, const Tensor& grid, Sizes size, Options options,
                    double cubic_a, bool prefilter);

}  // namespace gridwarp::ops
