// resize_argmax, and its primitive _resize_argmax.
#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include "core/resize.h"
#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/device_call.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/tensors.h"
#include "ops/resize/resizing.h"

namespace gridwarp::ops {
namespace {

Tensor allocate_resize_argmax(const Tensor& input, Sizes size, at::IntArrayRef options) {
  const ParsedResize parsed = unpack_resize(options);
  check_resize(input, size, parsed, {});
  TORCH_CHECK_VALUE(!parsed.adjoint, "gridwarp: resize_argmax has no adjoint");
  const c10::SymInt channels = input.sym_size(1);
  TORCH_CHECK(channels > 0 && channels.maybe_as_int().value_or(1) <= kMaxAxisLength,
              "gridwarp: resize_argmax needs from 1 to 2^31 - 1 channels, but got shape ",
              input.sym_sizes());
  return allocate_dense(joined({input.sym_size(0)}, size), input.options().dtype(at::kLong), false);
}

// For splines, which need a whole channel at once, and for the filters and integers that have no
// fused kernel.
void argmax_by_channels(const Tensor& input, Sizes size, at::IntArrayRef options,
                        const Tensor& result) {
  const auto channel = [&](int64_t c) {
    const Tensor values = resize(input.narrow(1, c, 1), size, options, {}).squeeze(1);
    // torch cannot compare the wider unsigned types, so they become keys as in key_of().
    if (values.dtype() == at::kUInt64) return values.view(at::kLong).bitwise_xor(INT64_MIN);
    return at::isBarebonesUnsignedType(values.scalar_type()) ? values.to(at::kLong) : values;
  };
  Tensor best = channel(0);
  result.zero_();
  for (int64_t c = 1; c < input.size(1); ++c) {
    const Tensor value = channel(c);
    // See beats().
    const Tensor wins = (value <= best).logical_not_().logical_and_(best.isnan().logical_not_());
    at::where_out(best, wins, value, best);
    result.masked_fill_(wins, c);
  }
}

bool has_dense_lines(const Tensor& input, int64_t inner) {
  return (input.size(-1) == 1 || input.stride(-1) == inner) && (inner == 1 || input.stride(1) == 1);
}

Tensor run_resize_argmax(const Tensor& input, Sizes size, at::IntArrayRef options) {
  Tensor result = allocate_resize_argmax(input, size, options);
  if (!prepare_result(result)) return result;
  Resizing r = resizing_of(input, result.sizes().slice(1), unpack_resize(options), {});
  if (r.filter.is_spline() || !is_plain(r) || !is_float(input.scalar_type()) ||
      (input.is_cuda() && has_long_axis(r))) {
    argmax_by_channels(input, size, options, result);
    return result;
  }
  const Tensor lines = has_dense_lines(input, r.inner) ? input : dense_for_resizing(input);
  r.to = result.mutable_data_ptr();
  DeviceCall device(input.device());
  device.backend().resize_argmax(r, image_of(lines), input.size(1), device);
  return result;
}

// Indices have no gradient.
Tensor resize_argmax_autograd(const Tensor& input, Sizes size, at::IntArrayRef options) {
  return below_autograd(resize_argmax, input, size, options);
}

}  // namespace

Tensor resize_argmax(const Tensor& input, Sizes size, at::IntArrayRef options) {
  static const auto op = find_operator<decltype(resize_argmax)>("gridwarp::_resize_argmax");
  return op.call(input, size, options);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<gridwarp::resize_argmax>(
      m, R"(resize_argmax(Tensor input, SymInt[] size, str mode="bilinear", )"
         R"(str coordinate_mode="half_pixel") -> Tensor)");
  define_primitive<allocate_resize_argmax, run_resize_argmax, resize_argmax_autograd>(
      m, "_resize_argmax(Tensor input, SymInt[] size, int[] options) -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::resize_argmax(const at::Tensor& input, c10::SymIntArrayRef size,
                                   std::string_view mode, std::string_view coordinate_mode) {
  ops::require_kernels(input, "resize_argmax");
  ops::check_dense(input, "input");
  const auto options = ops::parse_resize(mode, coordinate_mode, "floor", true);
  return ops::resize_argmax(ops::autocast_resized(input), size, ops::pack(options));
}
