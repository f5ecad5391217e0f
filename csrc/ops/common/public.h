// What the public operators add to the primitives: other devices, autocast and complex data.
#pragma once

#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>

#include "ops/common/primitives.h"

namespace gridwarp::ops {

bool has_kernels(const Tensor& tensor);
void require_kernels(const Tensor& tensor, const char* operator_name);

bool autocasts(const Tensor& tensor);
// Nothing is ever lowered, so autocast can only raise half precision to float32.
Tensor raised_if(bool condition, const Tensor& tensor);
// A sampler's data, in the dtype that stock's would use under autocast.
Tensor autocast_data(const Tensor& data, const Tensor& coords);

// Calls op(part, is_real) on the two parts of complex data, which are views.
template <class Op>
Tensor by_parts(const Tensor& data, const Op& op) {
  if (!data.is_complex()) return op(data, true);
  return at::complex(op(at::real(data), true), op(at::imag(data), false));
}

}  // namespace gridwarp::ops
