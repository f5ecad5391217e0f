// resize, and its primitive _resize, which is its own gradient with `adjoint` flipped.
#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"

namespace gridwarp::ops {
namespace {

bool resizes_channels_last(const Tensor& input) {
  return input.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

Tensor resize_result(const Tensor& input, Sizes size, const ResizeOptions& options) {
  const int64_t rank = check_image(input, "input");
  check_no_axis_missing(input, std::ssize(size), "size");
  check_size(size, rank, 1);
  check_axes(input.sym_sizes().slice(2), "input", 1);
  const auto type = input.scalar_type();
  TORCH_CHECK_TYPE(is_float(type) || options.filter.taps == 1,
                   "gridwarp: only mode='nearest' resizes an input of dtype ", dtype_name(input),
                   "; the others need float16, bfloat16, float32, float64 or complex");
  const bool summable = is_float(type) || at::isIntegralType(type, /*includeBool=*/false);
  TORCH_CHECK_TYPE(options.adjoint ? summable : !input.is_complex(), "gridwarp: resize",
                   options.adjoint ? "'s gradient" : "", " takes no input of dtype ",
                   dtype_name(input));
  return allocate_dense(joined({input.sym_size(0), input.sym_size(1)}, size), input.options(),
                        resizes_channels_last(input));
}

Tensor allocate_resize(const Tensor& input, Sizes size, at::IntArrayRef options) {
  return resize_result(input, size, unpack_resize_options(options));
}

Tensor run_resize(const Tensor& input, Sizes size, at::IntArrayRef options) {
  Resizing r;
  static_cast<ResizeOptions&>(r) = unpack_resize_options(options);
  Tensor result = resize_result(input, size, r);
  if (!prepare_result(result)) return result;
  const Tensor dense = input.contiguous(input.suggest_memory_format());
  r.from = dense.const_data_ptr();
  r.to = result.mutable_data_ptr();
  r.dtype = dtype_of(input);
  r.rank = static_cast<int>(size.size());
  r.inner = resizes_channels_last(input) ? input.size(1) : 1;
  r.outer = input.size(0) * input.size(1) / r.inner;
  set_innermost_first(r.input_size, (r.adjoint ? result : input).sizes().slice(2));
  set_innermost_first(r.output_size, (r.adjoint ? input : result).sizes().slice(2));
  if (r.filter.interpolates && result.sizes() == input.sizes()) {
    // Forward nearest copies bits, where even a sum of one term would turn -0 into 0.
    r.filter = filter_named("nearest");
    r.adjoint = false;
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
        ResizeOptions opposite = unpack_resize_options(saved.options);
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
  // Autocast raises F.interpolate on CUDA only.
  return ops::by_parts(
      ops::raised_if(input.is_cuda() && ops::autocasts(input), input),
      [&](const at::Tensor& part, bool) { return ops::resize(part, size, packed); });
}
