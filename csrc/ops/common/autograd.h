// What the primitives' Autograd kernels are made of.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

#include "ops/common/checks.h"
#include "ops/common/node.h"
#include "ops/common/sampling.h"

namespace gridwarp::ops {

// Forward-mode AD has a single level; torch.func nests by wrapping tensors instead.
constexpr uint64_t kLevel = 0;

template <class... Tensors>
bool needs_history(const Tensors&... tensors) {
  return c10::GradMode::is_enabled() && (tensors.requires_grad() || ...);
}

template <class... Tensors>
bool has_tangent(const Tensors&... tensors) {
  return (tensors._fw_grad(kLevel).defined() || ...);
}

inline Tensor primal(const Tensor& tensor) {
  return has_tangent(tensor) ? tensor._fw_primal(kLevel) : tensor;
}

// Undefined if the tensor has none.
inline Tensor tangent_of(const Tensor& tensor) {
  Tensor tangent = tensor._fw_grad(kLevel);
  if (tangent.defined()) check_dense(tangent, "a tangent");
  return tangent;
}

inline void set_tangent(const Tensor& output, const Tensor& tangent) {
  output._set_fw_grad(tangent, kLevel, /*is_inplace_op=*/false);
}

template <class Op, class... Args>
auto below_autograd(const Op& op, const Args&... args) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  return op(args...);
}

// The Autograd kernel of a linear operator, which is its own tangent. save() gives what its adjoint
// needs.
template <class Op, class Save>
Tensor run_linear(const Tensor& input, const Op& op, const char* name, const Save& save,
                  Formula adjoint) {
  Tensor output = below_autograd(op, input);
  if (needs_history(input)) record(output, input, name, adjoint, save());
  if (has_tangent(input)) set_tangent(output, op(tangent_of(input)));
  return output;
}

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
