// Derivatives of sample and splat, written with sample and splat, so that they have their own.
#pragma once

#include "ops/primitives.h"

namespace gridwarp::ops {

// Terms are summed in at least float32, and rounded once.
inline Tensor widened(const Tensor& tensor) {
  return tensor.to(c10::promoteTypes(tensor.scalar_type(), at::kFloat));
}

// The arguments of one call of either; `data` is the input or the values.
struct Operands {
  Tensor data, coords;
  Sizes size;
  Options options;
  Constants constants;
};

// The change of the result for the given changes, either of which may be undefined.
Tensor sample_tangent(const Operands& call, const Tensor& d_input, const Tensor& d_coords);
Tensor splat_tangent(const Operands& call, const Tensor& d_values, const Tensor& d_coords);

// What sample_backward computes.
std::tuple<Tensor, Tensor> sample_cotangents(const Operands& call, const Tensor& grad,
                                             std::array<bool, 2> wanted);

}  // namespace gridwarp::ops
