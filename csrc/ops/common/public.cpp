#include "ops/common/public.h"

#include <ATen/autocast_mode.h>

namespace gridwarp::ops {

bool has_kernels(const Tensor& tensor) {
  return tensor.is_cpu() || tensor.is_cuda() || tensor.is_meta();
}

void require_kernels(const Tensor& tensor, const char* operator_name) {
  TORCH_CHECK(has_kernels(tensor), "gridwarp: ", operator_name, " has no kernels for device ",
              tensor.device(), "; it runs on CPU and CUDA");
}

Tensor raised_if(bool condition, const Tensor& tensor) {
  const bool half = tensor.scalar_type() == at::kHalf || tensor.scalar_type() == at::kBFloat16;
  return half && condition ? tensor.to(at::kFloat) : tensor;
}

bool autocasts(const Tensor& tensor) {
  return (tensor.is_cpu() || tensor.is_cuda()) &&
         at::autocast::is_autocast_enabled(tensor.device().type());
}

// Stock's sampler runs in float32 on the CPU, and in the wider of its two types on CUDA.
Tensor autocast_data(const Tensor& data, const Tensor& coords) {
  return raised_if(autocasts(data) && (data.is_cpu() || data.dtype() != coords.dtype()), data);
}

}  // namespace gridwarp::ops
