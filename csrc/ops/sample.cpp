// The primitive _sample, which grid_sample, warp_affine and warp_flow call.
#include <ATen/ops/zeros_like.h>

#include "ops/common/autograd.h"
#include "ops/common/derivatives.h"
#include "ops/common/registration.h"

namespace gridwarp::ops {
namespace {

Tensor sample_result(const Operands& call) {
  return allocate_dense(check_sample(call), call.data.options(), call.options.channels_last);
}

Tensor allocate_sample(const Tensor& input, const Tensor& coords, Sizes size,
                       at::IntArrayRef options, Constants constants) {
  return sample_result({input, coords, size, options, constants});
}

Tensor run_sample(const Tensor& input, const Tensor& coords, Sizes size, at::IntArrayRef options,
                  Constants constants) {
  const Operands call{input, coords, size, options, constants};
  Tensor output = sample_result(call);
  if (!prepare_result(output)) return output;
  SamplingCall job(call, input, output);
  job.device.backend().sample(job.sampling, image_of(input), Points(output, 1).view(), job.device);
  return output;
}

std::vector<Tensor> sample_formula(const Tensor& grad, const Saved& saved, const Wanted& wanted) {
  auto [grad_input, grad_coords] =
      sample_backward(grad, saved.tensors[0], saved.tensors[1], saved.options, saved.constants,
                      {wanted[0], wanted[1]});
  return {wanted[0] ? grad_input : Tensor(), wanted[1] ? grad_coords : Tensor()};
}

Tensor sample_tangent(const Operands& call, const Tensor& d_input, const Tensor& d_coords) {
  const auto& [input, coords, size, options, constants] = call;
  const auto linear = [&](const Tensor& change) {
    return sample(change, call.coords, call.size, pack(call.options), call.without_fill());
  };
  if (!d_coords.defined() || options.filter.taps == 1) {
    return linear(d_input.defined() ? d_input : at::zeros_like(input));
  }
  Tensor sum = d_input.defined() ? linear(widened(d_input)) : Tensor();
  const int64_t rank = input.dim() - 2;
  const Tensor wide = widened(input);
  const Tensor d_position = position_tangent(call, size, d_coords);
  for (int64_t k = 0; k < rank; ++k) {
    sum = plus(sum, sample(wide, coords, size, along(options, k, rank), constants) *
                        d_position.narrow(1, k, 1));
  }
  return sum.to(input.scalar_type());
}

constexpr SamplingRules kSampleRules{sample, "GridwarpSampleBackward", sample_formula,
                                     sample_tangent};

}  // namespace

Tensor sample(const Tensor& input, const Tensor& coords, Sizes size, at::IntArrayRef options,
              Constants constants) {
  static const auto op = find_operator<decltype(sample)>("gridwarp::_sample");
  return op.call(input, coords, size, options, constants);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_primitive<allocate_sample, run_sample, run_with_rules<kSampleRules>>(
      m,
      "_sample(Tensor input, Tensor coords, SymInt[] size, int[] options, float[] constants) -> "
      "Tensor");
}

}  // namespace gridwarp::ops
