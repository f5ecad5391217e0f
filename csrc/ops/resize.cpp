// resize, and its primitive _resize, which is its own gradient with `adjoint` flipped.
#include "core/resize.h"

#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/passes.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/resizing.h"

namespace gridwarp::ops {
namespace {

Tensor resize_result(const Tensor& input, Sizes size, const ResizeChoices& options) {
  check_resize(input, size, options);
  return allocate_dense(joined({input.sym_size(0), input.sym_size(1)}, size), input.options(),
                        resizes_channels_last(input));
}

Tensor allocate_resize(const Tensor& input, Sizes size, at::IntArrayRef options) {
  return resize_result(input, size, unpack_resize_options(options));
}

// One axis at a time, so that each line is prefiltered while it is in the cache.
void resize_spline(const Tensor& input, const Tensor& result, const ResizeChoices& options) {
  const auto type = input.scalar_type();
  Passes passes;
  passes.channels_last = resizes_channels_last(input);
  passes.filter = options.filter;
  passes.prefilters = options.prefilters;
  passes.adjoint = options.adjoint;
  passes.float_positions = sum_type(type, type, false) == at::kFloat;
  const CoordinateMode mode = options.coordinate_mode;
  const double half = mode == CoordinateMode::half_pixel ? 0.5 : 0;
  for (int64_t dim = 2; dim < input.dim(); ++dim) {
    const int64_t in = (options.adjoint ? result : input).size(dim);
    const int64_t out = (options.adjoint ? input : result).size(dim);
    const double scale = passes.float_positions ? resize_scale<float>(mode, in, out)
                                                : resize_scale<double>(mode, in, out);
    passes.paddings.push_back(padding_named("border"));
    passes.maps.push_back({half, scale, -half});
  }
  passes.run(input, result);
}

Tensor run_resize(const Tensor& input, Sizes size, at::IntArrayRef options) {
  const ResizeChoices choices = unpack_resize_options(options);
  Tensor result = resize_result(input, size, choices);
  if (!prepare_result(result)) return result;
  if (choices.filter.is_spline()) {
    resize_spline(input, result, choices);
    return result;
  }
  const Tensor dense = dense_for_resizing(input);
  Resizing r = resizing_of(input, result.sizes().slice(2), choices);
  r.from = dense.const_data_ptr();
  r.to = result.mutable_data_ptr();
  if (result.sizes() == input.sizes()) {
    // Forward nearest copies bits, where even a sum of one term would turn -0 into 0.
    r.filter = filter_named("nearest");
    r.adjoint = r.votes = false;
  }
  DeviceCall device(input.device());
  device.backend().resize(r, device);
  return result;
}

Tensor resize_autograd(const Tensor& input, Sizes size, at::IntArrayRef options) {
  return run_linear(
      input, [&](const Tensor& x) { return resize(x, size, options); }, "GridwarpResizeBackward",
      [&] { return Saved{{}, input.sym_sizes().slice(2).vec(), options.vec(), {}}; },
      [](const Tensor& grad, const Saved& saved, const Wanted&) {
        ResizeChoices opposite = unpack_resize_options(saved.options);
        opposite.adjoint = !opposite.adjoint;
        return std::vector{resize(grad, saved.size, pack(opposite))};
      });
}

}  // namespace

Tensor resize(const Tensor& input, Sizes size, at::IntArrayRef options) {
  static const auto op = find_operator<decltype(resize)>("gridwarp::_resize");
  return op.call(input, size, options);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<gridwarp::resize>(
      m,
      R"(resize(Tensor input, SymInt[] size, str mode="nearest", )"
      R"(str coordinate_mode="asymmetric", str nearest_mode="floor", bool prefilter=True) -> Tensor)");
  define_primitive<allocate_resize, run_resize, resize_autograd>(
      m, "_resize(Tensor input, SymInt[] size, int[] options) -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::resize(const at::Tensor& input, c10::SymIntArrayRef size,
                            std::string_view mode, std::string_view coordinate_mode,
                            std::string_view nearest_mode, bool prefilter) {
  ops::require_kernels(input, "resize");
  ops::check_dense(input, "input");
  const auto packed =
      ops::pack(ops::parse_resize_options(mode, coordinate_mode, nearest_mode, prefilter));
  return ops::by_parts(ops::autocast_resized(input), [&](const at::Tensor& part, bool) {
    return ops::resize(part, size, packed);
  });
}
