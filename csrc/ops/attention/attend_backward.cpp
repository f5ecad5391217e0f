// The primitive _attend_backward: the three gradients of _attend.
#include "ops/attention/attention_levels.h"
#include "ops/common/autograd.h"
#include "ops/common/device_call.h"
#include "ops/common/registration.h"
#include "ops/common/tensors.h"

namespace gridwarp::ops {
namespace {

using AttentionGradients = std::tuple<Tensor, Tensor, Tensor>;

void check_attention_gradient(const AttentionOperands& call, const Tensor& grad) {
  const auto shape = check_attention(call);
  check_dense(grad, "grad");
  check_same_device(call.value, "value", grad, "grad");
  TORCH_CHECK(grad.sym_sizes() == Sizes(shape) && grad.dtype() == call.value.dtype(),
              "gridwarp: grad must have shape ", Sizes(shape), " and dtype ",
              dtype_name(call.value), ", but got ", grad.sym_sizes(), " and ", dtype_name(grad));
}

AttentionGradients allocate_attend_backward(const Tensor& grad, const Tensor& value, Sizes shapes,
                                            const Tensor& locations, const Tensor& weights,
                                            at::IntArrayRef points, std::array<bool, 3> wanted) {
  check_attention_gradient({value, shapes, locations, weights, points}, grad);
  const auto like = [](const Tensor& tensor, bool is_wanted) {
    const Shape nothing{0};
    return allocate_dense(is_wanted ? tensor.sym_sizes() : nothing, tensor.options(), false);
  };
  return {like(value, wanted[0]), like(locations, wanted[1]), like(weights, wanted[2])};
}

AttentionGradients run_attend_backward(const Tensor& grad, const Tensor& value, Sizes shapes,
                                       const Tensor& locations, const Tensor& weights,
                                       at::IntArrayRef points, std::array<bool, 3> wanted) {
  return compute_attention_gradients({value, shapes, locations, weights, points}, grad, wanted);
}

// The fused kernels serve first-order training. To be differentiated, they are taken apart.
AttentionGradients attend_backward_autograd(const Tensor& grad, const Tensor& value, Sizes shapes,
                                            const Tensor& locations, const Tensor& weights,
                                            at::IntArrayRef points, std::array<bool, 3> wanted) {
  if (!needs_history(grad, value, locations, weights) &&
      !has_tangent(grad, value, locations, weights)) {
    return below_autograd(attend_backward, grad, value, shapes, locations, weights, points, wanted);
  }
  const AttentionOperands call{value, shapes, locations, weights, points};
  check_attention_gradient(call, grad);
  return composed_attention_gradients(call, grad, wanted);
}

}  // namespace

AttentionGradients compute_attention_gradients(AttentionOperands call, const Tensor& grad,
                                               std::array<bool, 3> wanted) {
  auto results = allocate_attend_backward(grad, call.value, call.shapes, call.locations,
                                          call.weights, call.points, wanted);
  if (needs_double_values(call)) {
    call.value = call.value.to(at::kDouble);
    results = compute_attention_gradients(call, grad.to(at::kDouble), wanted);
    std::get<0>(results) = std::get<0>(results).to(grad.scalar_type());
    return results;
  }
  const bool has_terms = grad.numel() > 0 && call.weights.numel() > 0;
  const auto target = [&](const Tensor& result) {
    return prepare_result(result, has_terms) ? heads_of(result) : HeadView{};
  };
  const auto& [grad_value, grad_locations, grad_weights] = results;
  const AttentionBackward b{heads_of(grad), target(grad_value), target(grad_locations),
                            target(grad_weights)};
  if (!has_terms || wanted == std::array<bool, 3>{}) return results;
  DeviceCall device(grad.device());
  device.backend().attend_backward(AttentionCall(call).attention, b, device);
  return results;
}

AttentionGradients attend_backward(const Tensor& grad, const Tensor& value, Sizes shapes,
                                   const Tensor& locations, const Tensor& weights,
                                   at::IntArrayRef points, std::array<bool, 3> wanted) {
  static const auto op = find_operator<decltype(attend_backward)>("gridwarp::_attend_backward");
  return op.call(grad, value, shapes, locations, weights, points, wanted);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_primitive<allocate_attend_backward, run_attend_backward, attend_backward_autograd>(
      m,
      "_attend_backward(Tensor grad, Tensor value, SymInt[] shapes, Tensor locations, Tensor "
      "weights, "
      "int[] points, bool[3] wanted) -> (Tensor, Tensor, Tensor)");
}

}  // namespace gridwarp::ops
