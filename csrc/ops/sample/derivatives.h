// Parts for derivatives that are written with the primitives, and so have derivatives of their own.
#pragma once

#include <ATen/TensorOperators.h>

#include "ops/common/autograd.h"
#include "ops/sample/sampling.h"

namespace gridwarp::ops {

// Terms are summed in at least float32, and rounded once.
inline Tensor widened(const Tensor& tensor) {
  return tensor.to(c10::promoteTypes(tensor.scalar_type(), at::kFloat));
}

// `sum` may be undefined.
inline Tensor plus(const Tensor& sum, const Tensor& term) {
  return sum.defined() ? sum + term : term;
}

// The options of the derivative along one component of the coordinates.
PackedOptions along(ParsedSampling options, int64_t component, int64_t rank);

// An antialiased warp also changes with its matrix through the footprint. This is the derivative of
// that part in one entry of the matrix.
struct FootprintSlope {
  int64_t row, column;
  PackedOptions options;
};
// There are none for another call, and none for the entries that only shift.
std::vector<FootprintSlope> footprint_slopes(const Operands& call);
// That entry of each item, in a shape that broadcasts over the channels and points.
Tensor entry_of(const Tensor& matrix, const FootprintSlope& slope, int64_t rank);

// From a change of the coordinates to that of the positions, as (N, component, *points).
Tensor position_tangent(const Operands& call, Sizes points, const Tensor& d_coords);
// Its adjoint: from the gradient of the positions to that of the coordinates.
Tensor coords_cotangent(const Operands& call, Tensor grad);

// The change of the result for the given changes, either of which may be undefined.
using Tangent = Tensor (*)(const Operands& call, const Tensor& d_data, const Tensor& d_coords);

// The Autograd kernel of _sample and _splat, which differ only in these rules.
struct SamplingRules {
  decltype(&sample) op;
  const char* name;
  Formula formula;
  Tangent tangent;
};

template <const SamplingRules& kRules>
Tensor run_with_rules(const Tensor& data, const Tensor& coords, Sizes size, at::IntArrayRef options,
                      Constants constants) {
  Tensor output = below_autograd(kRules.op, data, coords, size, options, constants);
  if (!output.is_floating_point()) return output;
  if (needs_history(data, coords)) {
    record(output, {data, coords}, kRules.name, kRules.formula,
           {{data, coords}, {}, options.vec(), constants.vec()});
  }
  if (has_tangent(data, coords)) {
    set_tangent(output, kRules.tangent({primal(data), primal(coords), size, options, constants},
                                       tangent_of(data), tangent_of(coords)));
  }
  return output;
}

}  // namespace gridwarp::ops
