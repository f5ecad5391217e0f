// What the primitives' Autograd kernels are made of.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

#include "ops/common/checks.h"
#include "ops/common/node.h"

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

}  // namespace gridwarp::ops
