// splat, and its primitive _splat, which is the adjoint of _sample in its input.
#include <ATen/ops/zeros_like.h>

#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/sample/as_floats.h"
#include "ops/sample/derivatives.h"

namespace gridwarp::ops {
namespace {

void check_splat_rank(Sizes size) {
  TORCH_CHECK(!size.empty() && size.size() <= kMaxRank,
              "gridwarp: size must have 1 to 3 spatial axes, but got ", size);
}

Tensor splat_result(const Operands& call) {
  const auto& [values, coords, size, options, constants] = call;
  check_splat_rank(size);
  TORCH_CHECK(values.dim() >= 3, "gridwarp: values must have shape (N, C, *points), but got ",
              values.sym_sizes(), "; add its batch and channel axes with unsqueeze");
  const Sizes points = values.sym_sizes().slice(2);
  check_axes(size, "size", 1);
  check_has_adjoint(options);
  check_float(values, "values");
  check_conversion(call);
  check_same_device(values, "values", coords, coords_name(options.source));
  TORCH_CHECK(
      check_coords(call, size, points) == points,
      "gridwarp: values and grid must have the same point axes, but got shapes ",
      values.sym_sizes(), " and ", coords.sym_sizes(),
      values.dim() == coords.dim() ? "" : "; one of them may lack its batch or channel axis");
  check_constants(call);
  const auto batch = common_batch(values, "values", coords, coords_name(options.source));
  return allocate_dense(
      joined({options.sums_batch ? c10::SymInt(1) : batch, values.sym_size(1)}, size),
      values.options(), options.channels_last);
}

Tensor allocate_splat(const Tensor& values, const Tensor& coords, Sizes size,
                      at::IntArrayRef options, Constants constants) {
  return splat_result({values, coords, size, options, constants});
}

Tensor run_splat(const Tensor& values, const Tensor& coords, Sizes size, at::IntArrayRef options,
                 Constants constants) {
  const Operands call{values, coords, size, options, constants};
  Tensor image = splat_result(call);
  const bool has_terms = values.numel() > 0 && coords.numel() > 0 && !call.is_zero();
  if (!prepare_result(image, has_terms)) return image;
  if (call.options.antialias && values.element_size() == 2) {
    return image.copy_(run_splat(widened(values), coords, size, options, constants));
  }
  SamplingCall job(call, image, values);
  const Points held(values, 1);
  job.device.backend().backward(job.sampling, {held.view(), {}, image_of(image), {}}, job.device);
  return image;
}

Tensor with_batch(const Tensor& tensor, const c10::SymInt& batch) {
  return tensor.expand_symint(joined({batch}, tensor.sym_sizes().slice(1)));
}

std::vector<Tensor> splat_formula(const Tensor& grad, const Saved& saved, const Wanted& wanted) {
  const Tensor& values = saved.tensors[0];
  const Tensor& coords = saved.tensors[1];
  const c10::SymInt batch = common_batch(values, "values", coords, "coords");
  const Tensor image = with_batch(grad, batch);
  const Constants constants = Constants(saved.constants).slice(0, 1);
  const auto gather = [&](const Tensor& from) {
    return ops::sample(from, coords, values.sym_sizes().slice(2), saved.options, constants);
  };
  std::vector<Tensor> grads(2);
  if (wanted[0]) {
    grads[0] = values.sym_size(0) == batch
                   ? gather(image)
                   : gather(widened(image)).sum(0, true).to(values.scalar_type());
  }
  if (wanted[1]) {
    grads[1] = std::get<1>(sample_backward(with_batch(values, batch), image, coords, saved.options,
                                           constants, {false, true}));
  }
  return grads;
}

Tensor splat_tangent(const Operands& call, const Tensor& d_values, const Tensor& d_coords) {
  const auto& [values, coords, size, options, constants] = call;
  if (!d_coords.defined() || options.filter.taps == 1) {
    return splat(d_values.defined() ? d_values : at::zeros_like(values), coords, size,
                 pack(options), constants);
  }
  Tensor sum;
  if (d_values.defined()) sum = splat(widened(d_values), coords, size, pack(options), constants);
  const int64_t rank = std::ssize(size);
  const Tensor wide = widened(values);
  const Tensor d_position = position_tangent(call, values.sym_sizes().slice(2), d_coords);
  for (int64_t k = 0; k < rank; ++k) {
    sum = plus(sum, splat(wide * d_position.narrow(1, k, 1), coords, size, along(options, k, rank),
                          constants));
  }
  for (const FootprintSlope& slope : footprint_slopes(call)) {
    sum =
        sum + splat(wide * entry_of(d_coords, slope, rank), coords, size, slope.options, constants);
  }
  return sum.to(values.scalar_type());
}

constexpr SamplingRules kSplatRules{splat, "GridwarpSplatBackward", splat_formula, splat_tangent};

}  // namespace

Tensor splat(const Tensor& values, const Tensor& coords, Sizes size, at::IntArrayRef options,
             Constants constants) {
  static const auto op = find_operator<decltype(splat)>("gridwarp::_splat");
  return op.call(values, coords, size, options, constants);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_primitive<allocate_splat, run_splat, run_with_rules<kSplatRules>>(
      m,
      "_splat(Tensor values, Tensor coords, SymInt[] size, int[] options, float[] constants) -> "
      "Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::splat(const at::Tensor& values, const at::Tensor& grid,
                           c10::SymIntArrayRef size, const SampleOptions& options) {
  ops::require_kernels(values, "splat");
  ops::check_dense(values, "values");
  ops::check_dense(grid, "grid");
  ops::check_splat_rank(size);
  TORCH_CHECK_VALUE(!ops::has_fill(options), "gridwarp: splat takes no fill");
  const ops::ParsedSampling parsed = ops::parse_sampling(options, Source::grid, std::ssize(size));
  return ops::by_parts(ops::autocast_data(values, grid), [&](const at::Tensor& part, bool) {
    if (!parsed.filter.needs_floats()) {
      return ops::splat(part, grid, size, ops::pack(parsed), {options.cubic_coeff_a});
    }
    return ops::splat_as_floats(part, grid, size, parsed, options.cubic_coeff_a, options.prefilter);
  });
}
