// resize, and its primitive _resize, which is its own gradient with `adjoint` flipped.
#include "core/resize.h"

#include <algorithm>
#include <cmath>

#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/device_call.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/tensors.h"
#include "ops/resize/bytes.h"
#include "ops/resize/huge_windows.h"
#include "ops/resize/passes.h"
#include "ops/resize/resizing.h"

namespace gridwarp::ops {
namespace {

// The composite could do this too, but torch.export cannot save the floor of a symbolic size.
Shape scaled_size(const Tensor& input, Constants factors) {
  Shape size;
  for (const double factor : factors) {
    const c10::SymFloat length = c10::SymFloat(input.sym_size(std::ssize(size) + 2)) * factor;
    TORCH_CHECK_VALUE(std::isfinite(factor) && factor > 0,
                      "gridwarp: scale_factor must be positive and finite, but got ", factors);
    if (length.is_symbolic()) {
      size.emplace_back(length.toSymNodeImpl()->floor());
    } else {
      // Anything past the limit on lengths is refused later.
      size.emplace_back(static_cast<int64_t>(std::min(length.expect_float(), 0x1p60)));
    }
  }
  return size;
}

Tensor resize_result(const Tensor& input, Sizes given, const ParsedResize& options,
                     Constants constants) {
  const bool is_scaled =
      given == implied_size() && std::ssize(constants) == check_image(input, "input") + 1;
  const Shape size = is_scaled ? scaled_size(input, constants.slice(1)) : Shape(given);
  check_resize(input, size, options, constants);
  return allocate_dense(joined({input.sym_size(0), input.sym_size(1)}, size), input.options(),
                        resizes_channels_last(input));
}

Tensor allocate_resize(const Tensor& input, Sizes size, at::IntArrayRef options,
                       Constants constants) {
  return resize_result(input, size, unpack_resize(options), constants);
}

// One axis at a time, so that each line is prefiltered while it is in the cache.
void resize_spline(const Tensor& input, const Tensor& result, const ParsedResize& options) {
  const auto type = input.scalar_type();
  const auto lengths = [&](int64_t dim) {
    return std::pair{(options.adjoint ? result : input).size(dim),
                     (options.adjoint ? input : result).size(dim)};
  };
  Passes passes;
  passes.channels_last = resizes_channels_last(input);
  passes.filter = options.filter;
  passes.prefilters = options.prefilters;
  passes.adjoint = options.adjoint;
  passes.float_positions = sum_type(type, type, false) == at::kFloat;
  for (int64_t dim = 2; dim < input.dim(); ++dim) {
    const auto [in, out] = lengths(dim);
    passes.float_positions &= suits_float_positions(in, out);
  }
  const CoordinateMode mode = options.coordinate_mode;
  const double half = is_half_pixel(mode) ? 0.5 : 0;
  for (int64_t dim = 2; dim < input.dim(); ++dim) {
    const auto [in, out] = lengths(dim);
    const double scale = passes.float_positions ? resize_scale<float>(mode, in, out)
                                                : resize_scale<double>(mode, in, out);
    passes.paddings.push_back(padding_named("border"));
    passes.maps.push_back({half, scale, -half});
  }
  passes.run(input, result);
}

Tensor run_resize(const Tensor& input, Sizes size, at::IntArrayRef options, Constants constants) {
  const ParsedResize parsed = unpack_resize(options);
  Tensor result = resize_result(input, size, parsed, constants);
  if (!prepare_result(result)) return result;
  if (parsed.filter.is_spline()) {
    resize_spline(input, result, parsed);
    return result;
  }
  Resizing r = resizing_of(input, result.sizes().slice(2), parsed, constants);
  if (parsed.byte_weights && suits_byte_weights(r)) {
    resize_with_byte_weights(r, input, result);
    return result;
  }
  if (const auto axis = axis_with_huge_windows(r)) {
    resize_with_huge_windows(r, *axis, input, result);
    return result;
  }
  // Some inputs have their channels innermost and yet get a contiguous result, as does a view of an
  // (H, W, C) array. Of the two tensors, the smaller is then transposed.
  const bool transposes_result =
      r.inner == 1 && has_channels_innermost(input) && result.numel() < input.numel();
  if (transposes_result) {
    r.inner = input.size(1);
    r.outer = input.size(0);
  }
  const Tensor from =
      transposes_result ? input.movedim(1, -1).contiguous() : dense_for_resizing(input);
  const Tensor to =
      transposes_result ? allocate_dense(result.sym_sizes(), result.options(), true) : result;
  r.from = from.const_data_ptr();
  r.to = to.mutable_data_ptr();
  if (resized_axes(r) == 0) {
    // Forward nearest copies bits, where even a sum of one term would turn -0 into 0.
    static_cast<ResizeMethod&>(r) = {.filter = filter_named("nearest")};
    std::ranges::fill(r.scale_factor, 0);
  }
  DeviceCall device(input.device());
  device.backend().resize(r, device);
  return transposes_result ? result.copy_(to) : result;
}

Tensor resize_autograd(const Tensor& input, Sizes size, at::IntArrayRef options,
                       Constants constants) {
  return run_linear(
      input, [&](const Tensor& x) { return resize(x, size, options, constants); },
      "GridwarpResizeBackward",
      [&] { return Saved{{}, input.sym_sizes().slice(2).vec(), options.vec(), constants.vec()}; },
      [](const Tensor& grad, const Saved& saved, const Wanted&) {
        ParsedResize opposite = unpack_resize(saved.options);
        opposite.adjoint = !opposite.adjoint;
        return std::vector{resize(grad, saved.size, pack(opposite), saved.constants)};
      });
}

}  // namespace

Tensor resize(const Tensor& input, Sizes size, at::IntArrayRef options, Constants constants) {
  static const auto op = find_operator<decltype(resize)>("gridwarp::_resize");
  return op.call(input, size, options, constants);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<gridwarp::resize>(
      m, R"(resize(Tensor input, SymInt[] size, str mode="nearest", )"
         R"(str coordinate_mode="asymmetric", str nearest_mode="floor", bool prefilter=True, )"
         "bool antialias=False, float cubic_coeff_a=-0.75) -> Tensor");
  define_primitive<allocate_resize, run_resize, resize_autograd>(
      m, "_resize(Tensor input, SymInt[] size, int[] options, float[] constants=[]) -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::resize(const at::Tensor& input, c10::SymIntArrayRef size,
                            std::string_view mode, std::string_view coordinate_mode,
                            std::string_view nearest_mode, bool prefilter, bool antialias,
                            double cubic_coeff_a) {
  ops::require_kernels(input, "resize");
  ops::check_dense(input, "input");
  if (coordinate_mode.empty()) coordinate_mode = mode == "nearest" ? "asymmetric" : "half_pixel";
  auto options = ops::parse_resize(mode, coordinate_mode, nearest_mode, prefilter);
  options.antialias = antialias;
  const auto packed = ops::pack(options);
  return ops::by_parts(ops::autocast_resized(input), [&](const at::Tensor& part, bool) {
    return ops::resize(part, size, packed, cubic_coeff_a);
  });
}
