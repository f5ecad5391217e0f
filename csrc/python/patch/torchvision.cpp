// torchvision's warps, with the positions of the grid that it would have built.
#include <ATen/ops/constant_pad_nd.h>

#include "ops/common/autograd.h"
#include "ops/common/registration.h"
#include "ops/sample/sampling.h"
#include "python/patch/grid_sampler.h"

namespace gridwarp::patch {
namespace {

// `coords` is a matrix, or with four axes a flow; Coordinates::lattice explains `xs` and `ys`. With
// `spare_channel`, the result has the strides of one with a channel more. It gives nothing for a
// call that is left to torchvision.
std::optional<Tensor> torchvision_warp(const Tensor& input, const Tensor& coords, const Tensor& xs,
                                       const Tensor& ys, bool is_nearest, ops::Constants fill,
                                       bool spare_channel) {
  for (const Tensor* tensor : {&input, &coords, &xs, &ys}) {
    if (!tensor->is_cpu() || tensor->is_neg() || tensor->numel() == 0 ||
        ops::needs_history(*tensor) || ops::has_tangent(*tensor))
      return {};
  }
  const auto type = input.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  if (input.dim() != 4 || coords.dtype() != type || coords.size(0) != 1) return {};
  ops::ParsedSampling options;
  options.source = coords.dim() == 4 ? Source::flow : Source::affine;
  options.filter = is_nearest ? filter_named("nearest") : filter_named("linear");
  if (!fill.empty()) std::ranges::fill(options.padding, padding_named("constant"));
  const ops::Shape size{ys.numel(), xs.numel()};
  if (std::max({input.size(2), input.size(3), xs.numel(), ys.numel()}) > kLongestFloatAxis ||
      (is_nearest && has_other_ties(input.sizes(), type, options)))
    return {};

  std::vector<double> constants{kStockCubic};
  constants.insert(constants.end(), fill.begin(), fill.end());
  const ops::Operands call(input, coords, size, ops::pack(options), constants);
  ops::Shape shape = ops::check_sample(call);
  TORCH_CHECK(ops::Sizes(shape).slice(2) == ops::Sizes(size),
              "gridwarp: the flow has another size");
  shape[1] += spare_channel ? 1 : 0;
  const Tensor whole = ops::allocate_dense(shape, input.options(), false);
  ops::prepare_result(whole);
  const Tensor output = spare_channel ? whole.narrow(1, 0, input.size(1)) : whole;

  const Tensor columns = at::constant_pad_nd(xs.flatten().to(type), {0, kLatticeOverrun});
  const Tensor rows = ys.to(type).contiguous();
  GridWatch watch{0x1p90};
  ops::SamplingCall job(call, input, output);
  job.sampling.coords.lattice[0] = columns.const_data_ptr();
  job.sampling.coords.lattice[1] = rows.const_data_ptr();
  job.sampling.fills_twice = !is_nearest;
  job.sampling.watch = &watch;
  job.device.backend().sample(job.sampling, ops::image_of(input), ops::Points(output, 1).view(),
                              job.device);
  return watch.has_tripped ? std::nullopt : std::optional(output);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  ops::define_public<torchvision_warp>(
      m,
      "_torchvision_warp(Tensor input, Tensor coords, Tensor xs, Tensor ys, bool is_nearest, "
      "float[] fill, bool spare_channel) -> Tensor?");
}

}  // namespace gridwarp::patch
