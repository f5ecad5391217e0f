// Checks the operands of resizing, and describes them to a back end.
#include "ops/resize/resizing.h"

#include <algorithm>
#include <cmath>

#include "core/resize.h"
#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/tensors.h"
#include "ops/resize/passes.h"

namespace gridwarp::ops {
namespace {

void check_resize_options(const ParsedResize& options, Constants constants, int64_t rank) {
  check_can_antialias(options);
  TORCH_CHECK_VALUE(
      constants.size() <= 1 || (std::ssize(constants) == rank + 1 && !options.filter.is_spline()),
      "gridwarp: constants must hold the cubic coefficient and, unless the mode is a spline, a "
      "scale factor for each axis or none, but got ",
      constants);
  TORCH_CHECK_VALUE(constants.empty() || std::isfinite(constants[0]),
                    "gridwarp: cubic_coeff_a must be finite, but got ", constants[0]);
}

// Stock has two CPU kernels for nearest. The one for small images ignores the scale factor of an
// axis that keeps or doubles its length, and the other gives float64 data float64 positions.
void pick_as_torch(Resizing& r) {
  constexpr int64_t kSmallImage = 128;
  const bool is_small = r.rank == 2 && r.output_size[0] + r.output_size[1] <= kSmallImage;
  r.double_positions = !is_small && r.dtype == DType::f64;
  for (int a = 0; is_small && r.coordinate_mode == CoordinateMode::asymmetric && a < r.rank; ++a) {
    if (r.output_size[a] == r.input_size[a] || r.output_size[a] == 2 * r.input_size[a])
      r.scale_factor[a] = 0;
  }
}

}  // namespace

ParsedResize parse_interpolate(std::string_view mode, std::optional<bool> align_corners,
                               bool antialias) {
  constexpr std::string_view kModes[] = {"nearest",  "nearest-exact", "area",  "linear",
                                         "bilinear", "trilinear",     "cubic", "bicubic",
                                         "tricubic", "lanczos"};
  TORCH_CHECK_VALUE(std::ranges::count(kModes, mode) == 1, "gridwarp: mode must be one of '",
                    c10::Join("', '", c10::ArrayRef(kModes)), "', but got '", mode, "'");
  const bool is_exact = mode == "nearest-exact";
  ParsedResize options =
      parse_resize(is_exact ? "nearest" : mode, mode == "nearest" ? "asymmetric" : "half_pixel",
                   is_exact ? "round_prefer_ceil" : "floor", false);
  const bool has_corners = options.filter.taps > 1;
  TORCH_CHECK_VALUE(
      has_corners || !align_corners.has_value(),
      "gridwarp: align_corners can only be set with a linear or cubic mode, but got '", mode, "'");
  TORCH_CHECK_VALUE(
      mode != "lanczos" || (antialias && align_corners != true),
      "gridwarp: mode='lanczos' needs antialias=True, and does not take align_corners=True");
  options.antialias = antialias;
  options.as_torch = true;
  if (align_corners == true) {
    options.coordinate_mode =
        antialias ? CoordinateMode::half_pixel_at_corner_scale : CoordinateMode::align_corners;
  }
  return options;
}

void check_resize(const Tensor& input, Sizes size, const ParsedResize& options,
                  Constants constants) {
  const int64_t rank = check_image(input, "input");
  check_no_axis_missing(input, std::ssize(size), "size");
  check_size(size, rank, 1);
  check_axes(input.sym_sizes().slice(2), "input", 1);
  const auto type = input.scalar_type();
  check_resize_options(options, constants, rank);
  if (options.filter.taps != 1) check_data_type(type, options.filter, options.votes);
  const bool summable = is_float(type) || (at::isIntegralType(type, /*includeBool=*/false) &&
                                           options.filter.taps == 1);
  TORCH_CHECK_TYPE(options.adjoint ? summable : !input.is_complex(), "gridwarp: resize",
                   options.adjoint ? "'s gradient" : "", " takes no input of dtype ",
                   dtype_name(input));
  if (!options.filter.is_spline()) return;
  for (const auto& length : options.adjoint ? size : input.sym_sizes().slice(2)) {
    check_axes(length + int64_t{2} * kPrefilterMargin, "input with its margins", 1);
  }
}

Resizing resizing_of(const Tensor& input, at::IntArrayRef size, const ParsedResize& options,
                     Constants constants) {
  Resizing r{};
  static_cast<ResizeMethod&>(r) = options;
  r.dtype = dtype_of(input);
  r.rank = static_cast<int>(size.size());
  r.inner = resizes_channels_last(input) ? input.size(1) : 1;
  r.outer = input.size(0) * input.size(1) / r.inner;
  set_innermost_first(r.adjoint ? r.output_size : r.input_size, input.sizes().slice(2));
  set_innermost_first(r.adjoint ? r.input_size : r.output_size, size);
  r.cubic_a = constants.empty() ? SampleOptions{}.cubic_coeff_a : constants[0];
  for (int a = 0; constants.size() > 1 && !options.spaces_by_sizes && a < r.rank; ++a) {
    const double factor = r.scale_factor[a] = constants[r.rank - a];
    TORCH_CHECK_VALUE(std::floor(static_cast<double>(r.input_size[a]) * factor) ==
                          static_cast<double>(r.output_size[a]),
                      "gridwarp: a scale factor of ", factor, " does not take ", r.input_size[a],
                      " to ", r.output_size[a]);
  }
  if (options.as_torch && r.filter.taps == 1) pick_as_torch(r);
  return r;
}

Tensor dense_for_resizing(const Tensor& input) {
  const bool is_transposed = input.size(-1) > 1 && input.stride(-1) > 1 && input.stride(2) == 1;
  if (!input.is_cpu() || !is_transposed || resizes_channels_last(input)) {
    return input.contiguous(input.suggest_memory_format());
  }
  // A pass that only copies transposes several times faster. These types keep any bits.
  const auto bytes = input.element_size();
  const auto bits = bytes == 1   ? at::kByte
                    : bytes == 2 ? at::kShort
                    : bytes == 4 ? at::kFloat
                                 : at::kDouble;
  Tensor dense = allocate_dense(input.sym_sizes(), input.options(), false);
  advise_huge_pages(dense);
  convert(input.view(bits), dense.view(bits));
  return dense;
}

// Autocast raises F.interpolate on CUDA only.
Tensor autocast_resized(const Tensor& input) {
  return raised_if(input.is_cuda() && autocasts(input), input);
}

}  // namespace gridwarp::ops
