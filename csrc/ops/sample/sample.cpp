// The primitive _sample, which grid_sample, warp_affine and warp_flow call.
#include <ATen/ops/zeros_like.h>

#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/registration.h"
#include "ops/sample/derivatives.h"

namespace gridwarp::ops {
namespace {

Tensor sample_result(const Operands& call, const Tensor& memory = {}) {
  return allocate_dense(check_sample(call), call.data.options().dtype(call.result_type()),
                        call.options.channels_last, memory);
}

Tensor allocate_sample(const Tensor& input, const Tensor& coords, Sizes size,
                       at::IntArrayRef options, Constants constants) {
  return sample_result({input, coords, size, options, constants});
}

Tensor sampled(const Operands& call, const Tensor& memory) {
  const Tensor& input = call.data;
  Tensor output = sample_result(call, memory);
  if (!prepare_result(output, !call.is_zero())) return output;
  SamplingCall job(call, input, output);
  job.device.backend().sample(job.sampling, image_of(input, call.options.flips),
                              Points(output, 1).view(), job.device);
  return output;
}

Tensor run_sample(const Tensor& input, const Tensor& coords, Sizes size, at::IntArrayRef options,
                  Constants constants) {
  return sampled({input, coords, size, options, constants}, {});
}

// Derivatives are taken before the result is converted.
ParsedSampling unconverted(ParsedSampling options) {
  options.result_type.reset();
  return options;
}

std::vector<Tensor> sample_formula(const Tensor& grad, const Saved& saved, const Wanted& wanted) {
  const auto backward = [&](const Tensor& change, const Tensor& input, at::IntArrayRef options) {
    return sample_backward(change, input, saved.tensors[1], options, saved.constants,
                           {wanted[0], wanted[1]});
  };
  check_dense(grad, "grad");
  const Tensor& input = saved.tensors[0];
  const auto type = input.is_floating_point() ? input.scalar_type() : grad.scalar_type();
  auto [grad_input, grad_coords] =
      grad.dtype() == input.dtype() ? backward(grad, input, saved.options)
                                    : backward(grad.to(type), input.to(type),
                                               pack(unconverted(unpack_sampling(saved.options))));
  return {wanted[0] ? grad_input : Tensor(), wanted[1] ? grad_coords : Tensor()};
}

Tensor sample_tangent(const Operands& call, const Tensor& d_input, const Tensor& d_coords) {
  const auto& [input, coords, size, given, constants] = call;
  const auto linear = [&](const Tensor& change, const ParsedSampling& options) {
    return sample(change, call.coords, call.size, pack(options), call.without_fill());
  };
  if (!d_coords.defined() || given.filter.taps == 1) {
    return linear(d_input.defined() ? d_input : at::zeros_like(input), given);
  }
  const ParsedSampling options = unconverted(given);
  Tensor sum = d_input.defined() ? linear(widened(d_input), options) : Tensor();
  const int64_t rank = input.dim() - 2;
  const Tensor wide = widened(input);
  const Tensor d_position = position_tangent(call, size, d_coords);
  for (int64_t k = 0; k < rank; ++k) {
    sum = plus(sum, sample(wide, coords, size, along(options, k, rank), constants) *
                        d_position.narrow(1, k, 1));
  }
  for (const FootprintSlope& slope : footprint_slopes(call)) {
    sum = sum +
          sample(wide, coords, size, slope.options, constants) * entry_of(d_coords, slope, rank);
  }
  return sum.to(call.result_type());
}

constexpr SamplingRules kSampleRules{sample, "GridwarpSampleBackward", sample_formula,
                                     sample_tangent};

}  // namespace

Tensor sample(const Tensor& input, const Tensor& coords, Sizes size, at::IntArrayRef options,
              Constants constants) {
  static const auto op = find_operator<decltype(sample)>("gridwarp::_sample");
  return op.call(input, coords, size, options, constants);
}

Tensor sample_into(const Tensor& memory, const Tensor& input, const Tensor& coords, Sizes size,
                   at::IntArrayRef options, Constants constants) {
  if (!memory.defined()) return sample(input, coords, size, options, constants);
  return sampled({input, coords, size, options, constants}, memory);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_primitive<allocate_sample, run_sample, run_with_rules<kSampleRules>>(
      m,
      "_sample(Tensor input, Tensor coords, SymInt[] size, int[] options, float[] constants) -> "
      "Tensor");
}

}  // namespace gridwarp::ops
