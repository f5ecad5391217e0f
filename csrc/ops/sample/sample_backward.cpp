// The primitive _sample_backward: both gradients of _sample in one kernel.
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>

#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/registration.h"
#include "ops/sample/derivatives.h"

namespace gridwarp::ops {
namespace {

using Gradients = std::tuple<Tensor, Tensor>;

// Checks the arguments, and returns the call of _sample that they belong to.
Operands checked_forward_call(const Tensor& grad, const Tensor& input, const Tensor& coords,
                              at::IntArrayRef options, Constants constants) {
  check_dense(grad, "grad");
  TORCH_CHECK(grad.dim() >= 3, "gridwarp: grad must have shape (N, C, *points), but got ",
              grad.sym_sizes());
  Operands call{input, coords, grad.sym_sizes().slice(2), options, constants};
  check_has_adjoint(call.options);
  const Shape shape = check_sample(call);
  check_float(input, "input");
  check_same_device(input, "input", grad, "grad");
  TORCH_CHECK(grad.sym_sizes() == Sizes(shape) && grad.dtype() == input.dtype(),
              "gridwarp: grad must have shape ", Sizes(shape), " and dtype ", dtype_name(input),
              ", but got ", grad.sym_sizes(), " and ", dtype_name(grad));
  return call;
}

bool has_channels_last_gradient(const Operands& call) {
  return has_channels_innermost(call.data) && !call.options.planar_gradient;
}

Gradients gradient_results(const Operands& call, std::array<bool, 2> wanted) {
  const Tensor& input = call.data;
  if (wanted[1] && call.options.filter.taps > 1)
    check_order(call.options.filter, int64_t{std::ranges::max(call.options.order)} + 1);
  const Shape nothing{0};
  return {
      allocate_dense(wanted[0] ? input.sym_sizes() : nothing, input.options(),
                     wanted[0] && has_channels_last_gradient(call)),
      allocate_dense(wanted[1] ? call.coords.sym_sizes() : nothing, call.coords.options(), false)};
}

Gradients allocate_sample_backward(const Tensor& grad, const Tensor& input, const Tensor& coords,
                                   at::IntArrayRef options, Constants constants,
                                   std::array<bool, 2> wanted) {
  return gradient_results(checked_forward_call(grad, input, coords, options, constants), wanted);
}

Tensor composed_input_gradient(const Operands& call, const Tensor& grad) {
  ParsedSampling options = call.options;
  options.channels_last = has_channels_last_gradient(call);
  options.sums_batch = call.data.sym_size(0) != grad.sym_size(0);
  return splat(grad, call.coords, call.data.sym_sizes().slice(2), pack(options),
               call.without_fill());
}

Tensor composed_coords_gradient(const Operands& call, const Tensor& grad) {
  const Tensor& input = call.data;
  const Tensor& coords = call.coords;
  const ParsedSampling& options = call.options;
  if (options.filter.taps == 1) return at::zeros_like(coords, {}, at::MemoryFormat::Contiguous);
  const int64_t rank = input.dim() - 2;
  const Tensor wide = widened(input);
  const auto gradient_along = [&](at::IntArrayRef direction) {
    const Tensor slopes = sample(wide, call.coords, call.size, direction, call.constants);
    const Tensor sum = (slopes * grad).sum(1);
    // A point without a slope has gradient zero, even where `grad` is inf or NaN.
    return sum.masked_fill(sum.isnan().logical_and(slopes.any(1).logical_not()), 0);
  };
  std::vector<Tensor> components(rank);
  for (int64_t k = 0; k < rank; ++k) components[k] = gradient_along(along(options, k, rank));
  Tensor total = coords_cotangent(call, at::stack(components, 1));
  if (options.antialias) {
    std::vector<Tensor> entries((coords.sym_size(1) == rank ? rank : rank + 1) * (rank + 1),
                                total.new_zeros_symint({grad.sym_size(0)}));
    for (const FootprintSlope& slope : footprint_slopes(call)) {
      entries[slope.row * (rank + 1) + slope.column] =
          gradient_along(slope.options).flatten(1).sum(1);
    }
    total =
        total +
        at::stack(entries, 1).unflatten(1, {-1, rank + 1}).sum_to_size_symint(total.sym_sizes());
  }
  return total.to(coords.scalar_type()).contiguous();
}

Gradients composed_gradients(const Operands& call, const Tensor& grad, std::array<bool, 2> wanted) {
  return {wanted[0] ? composed_input_gradient(call, grad) : call.data.new_empty({0}),
          wanted[1] ? composed_coords_gradient(call, grad) : call.coords.new_empty({0})};
}

Gradients run_sample_backward(const Tensor& grad, const Tensor& input, const Tensor& coords,
                              at::IntArrayRef options, Constants constants,
                              std::array<bool, 2> wanted) {
  const Operands call = checked_forward_call(grad, input, coords, options, constants);
  // The antialiased warp has no fused kernel.
  if (call.options.antialias) return composed_gradients(call, grad, wanted);
  Gradients results = gradient_results(call, wanted);
  const auto& [grad_input, grad_coords] = results;
  Backward b{};
  const bool has_terms = grad.numel() > 0 && !call.is_zero();
  const bool has_slopes = call.options.filter.taps > 1 && !call.has_zero_slopes();
  if (prepare_result(grad_input, has_terms)) b.grad_input = image_of(grad_input);
  if (prepare_result(grad_coords, has_terms && has_slopes)) {
    b.grad_coords = points_of_coords(grad_coords, call.options.source).view();
  }
  if (b.grad_input.data == nullptr && b.grad_coords.data == nullptr) return results;
  SamplingCall job(call, input, grad);
  const Points held(grad, 1);
  b.grad_output = held.view();
  b.input = image_of(input);
  job.device.backend().backward(job.sampling, b, job.device);
  return results;
}

// The fused kernel serves first-order training. To be differentiated itself, it is taken apart.
Gradients sample_backward_autograd(const Tensor& grad, const Tensor& input, const Tensor& coords,
                                   at::IntArrayRef options, Constants constants,
                                   std::array<bool, 2> wanted) {
  if (!needs_history(grad, input, coords) && !has_tangent(grad, input, coords)) {
    return below_autograd(sample_backward, grad, input, coords, options, constants, wanted);
  }
  return composed_gradients(checked_forward_call(grad, input, coords, options, constants), grad,
                            wanted);
}

}  // namespace

Gradients sample_backward(const Tensor& grad, const Tensor& input, const Tensor& coords,
                          at::IntArrayRef options, Constants constants,
                          std::array<bool, 2> wanted) {
  static const auto op = find_operator<decltype(sample_backward)>("gridwarp::_sample_backward");
  return op.call(grad, input, coords, options, constants, wanted);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_primitive<allocate_sample_backward, run_sample_backward, sample_backward_autograd>(
      m,
      "_sample_backward(Tensor grad, Tensor input, Tensor coords, int[] options, float[] "
      "constants, bool[2] wanted) -> (Tensor, Tensor)");
}

}  // namespace gridwarp::ops
