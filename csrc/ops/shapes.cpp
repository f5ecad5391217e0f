#include "ops/shapes.h"

#include <ATen/ops/empty_strided.h>

#include <algorithm>
#include <cmath>

namespace gridwarp::ops {
namespace {

bool is_float(at::ScalarType type) {
  return type == at::kFloat || type == at::kDouble || type == at::kHalf || type == at::kBFloat16;
}

void check_float(const Tensor& tensor, const char* name) {
  TORCH_CHECK_TYPE(is_float(tensor.scalar_type()), "gridwarp: ", name,
                   " must be float16, bfloat16, float32 or float64, but got ", tensor.dtype());
}

void check_same_device(const Tensor& a, const char* a_name, const Tensor& b, const char* b_name) {
  TORCH_CHECK(a.device() == b.device(), "gridwarp: ", a_name, " and ", b_name,
              " must be on the same device, but got ", a.device(), " and ", b.device());
}

// A symbolic length is checked when it is known, so that the limit becomes no guard.
void check_axes(Sizes lengths, const char* name, int64_t least) {
  for (const auto& length : lengths) {
    TORCH_SYM_CHECK(length.sym_ge(least), "gridwarp: every spatial axis of ", name,
                    " must have length at least ", least, ", but got ", lengths);
    TORCH_CHECK(length.maybe_as_int().value_or(0) <= kMaxAxisLength, "gridwarp: a spatial axis of ",
                name, " may be at most 2^31 - 1 long, but got ", lengths);
  }
}

void check_size(Sizes size, int64_t rank, int64_t least) {
  TORCH_CHECK(std::ssize(size) == rank, "gridwarp: size must have one entry for each of the ", rank,
              " spatial axes, but got ", size);
  check_axes(size, "size", least);
}

void check_data_type(const Tensor& input, int taps) {
  const auto type = input.scalar_type();
  const bool integer = type == at::kByte || type == at::kChar || type == at::kShort ||
                       type == at::kInt || type == at::kLong;
  TORCH_CHECK_TYPE(is_float(type) || integer || type == at::kBool,
                   "gridwarp: input must be float16, bfloat16, float32, float64, complex, uint8, "
                   "int8, int16, int32, int64 or bool, but got ",
                   input.dtype());
  TORCH_CHECK_TYPE(type != at::kBool || taps == 1,
                   "gridwarp: a bool input cannot be interpolated; use mode='nearest'");
}

// Returns the point axes. `spatial` is the image's size, and `size` the one asked for a matrix.
Sizes check_coords(const Tensor& coords, const Options& options, Sizes spatial, Sizes size) {
  const int64_t rank = std::ssize(spatial);
  const Sizes shape = coords.sym_sizes();
  check_float(coords, options.coords_name());
  if (options.source == Source::grid) {
    TORCH_CHECK(coords.dim() >= 3 && shape.back() == rank,
                "gridwarp: grid must have shape (N, *points, ", rank,
                "), with at least one point axis, for ", rank, "-D data, but got ", shape);
    return shape.slice(1, shape.size() - 2);
  }
  if (options.source == Source::flow) {
    TORCH_CHECK(coords.dim() == rank + 2 && shape[1] == rank && shape.slice(2) == spatial,
                "gridwarp: flow must have shape (N, ", rank,
                ", *spatial) with the input's spatial size ", spatial, ", but got ", shape);
    return spatial;
  }
  TORCH_CHECK(
      coords.dim() == 3 && (shape[1] == rank || shape[1] == rank + 1) && shape[2] == rank + 1,
      "gridwarp: theta must have shape (N, ", rank, ", ", rank + 1, ") or (N, ", rank + 1, ", ",
      rank + 1, ") for ", rank, "-D data, but got ", shape);
  check_size(size, rank, 0);
  return size;
}

void check_constants(Constants constants, const Tensor& data, const Options& options) {
  TORCH_CHECK_VALUE(!constants.empty() && std::isfinite(constants[0]),
                    "gridwarp: cubic_coeff_a must be a finite number");
  const Constants fill = constants.slice(1);
  TORCH_CHECK(fill.size() <= 1 || data.sym_size(1) == std::ssize(fill),
              "gridwarp: fill must be one number or one for each of the ", data.sym_size(1),
              " channels, but got ", fill.size());
  TORCH_CHECK_VALUE(
      data.is_floating_point() ||
          std::all_of(fill.begin(), fill.end(), [](double v) { return std::isfinite(v); }),
      "gridwarp: fill must be finite for ", data.dtype(), " data, but got ", fill);
  TORCH_CHECK_VALUE(options.taps > 1 || options.order == decltype(options.order){},
                    "gridwarp: options asks for a derivative of nearest, which is zero");
}

Shape joined(std::initializer_list<c10::SymInt> front, Sizes back) {
  Shape shape(front);
  shape.append(back.begin(), back.end());
  return shape;
}

Shape sample_shape(const Tensor& input, const Tensor& coords, Sizes size, const Options& options,
                   Constants constants) {
  check_image(input, "input");
  const Sizes spatial = input.sym_sizes().slice(2);
  check_axes(spatial, "input", 1);
  check_data_type(input, options.taps);
  check_same_device(input, "input", coords, options.coords_name());
  const Sizes points = check_coords(coords, options, spatial, size);
  check_constants(constants, input, options);
  return joined({common_batch(input, "input", coords, options.coords_name()), input.sym_size(1)},
                points);
}

}  // namespace

int64_t check_image(const Tensor& image, const char* name) {
  TORCH_CHECK_TYPE(image.layout() == at::kStrided && !image.is_nested(), "gridwarp: ", name,
                   " must be a dense tensor, but got a sparse, nested or opaque one");
  TORCH_CHECK(image.dim() >= 3 && image.dim() <= kMaxRank + 2, "gridwarp: ", name,
              " must have shape (N, C, *spatial) with 1 to 3 spatial axes, but got ",
              image.sym_sizes());
  return image.dim() - 2;
}

c10::SymInt common_batch(const Tensor& data, const char* data_name, const Tensor& coords,
                         const char* coords_name) {
  auto data_batch = data.sym_size(0);
  auto coords_batch = coords.sym_size(0);
  if (TORCH_GUARD_OR_FALSE(coords_batch.sym_eq(1))) return data_batch;
  if (TORCH_GUARD_OR_FALSE(data_batch.sym_eq(1))) return coords_batch;
  TORCH_SYM_CHECK(data_batch.sym_eq(coords_batch), "gridwarp: ", data_name, " and ", coords_name,
                  " must have the same batch size, or one of them 1, but got shapes ",
                  data.sym_sizes(), " and ", coords.sym_sizes());
  return data_batch;
}

Tensor allocate_dense(Sizes shape, const at::TensorOptions& options, bool channels_last) {
  Shape strides(shape.size());
  c10::SymInt next = 1;
  const auto place = [&](size_t dim) {
    strides[dim] = next;
    if (dim > 0) next *= shape[dim].max(1);
  };
  if (channels_last) place(1);
  for (size_t dim = shape.size(); dim-- > 0;) {
    if (dim != 1 || !channels_last) place(dim);
  }
  return at::empty_strided_symint(shape, strides, options);
}

Tensor allocate_sample(const Tensor& input, const Tensor& coords, Sizes size,
                       at::IntArrayRef options, Constants constants) {
  const auto parsed = Options::unpack(options);
  return allocate_dense(sample_shape(input, coords, size, parsed, constants), input.options(),
                        parsed.channels_last);
}

Tensor allocate_splat(const Tensor& values, const Tensor& coords, Sizes size,
                      at::IntArrayRef options, Constants constants) {
  const auto parsed = Options::unpack(options);
  TORCH_CHECK(!size.empty() && size.size() <= kMaxRank,
              "gridwarp: size must have 1 to 3 spatial axes, but got ", size);
  TORCH_CHECK(values.dim() >= 3, "gridwarp: values must have shape (N, C, *points), but got ",
              values.sym_sizes());
  const Sizes points = values.sym_sizes().slice(2);
  check_axes(size, "size", 1);
  check_float(values, "values");
  check_same_device(values, "values", coords, parsed.coords_name());
  TORCH_CHECK(check_coords(coords, parsed, size, points) == points,
              "gridwarp: values and grid must have the same point axes, but got shapes ",
              values.sym_sizes(), " and ", coords.sym_sizes());
  check_constants(constants, values, parsed);
  const auto batch = common_batch(values, "values", coords, parsed.coords_name());
  return allocate_dense(
      joined({parsed.sums_batch ? c10::SymInt(1) : batch, values.sym_size(1)}, size),
      values.options(), parsed.channels_last);
}

std::tuple<Tensor, Tensor> allocate_sample_backward(const Tensor& grad, const Tensor& input,
                                                    const Tensor& coords, at::IntArrayRef options,
                                                    Constants constants,
                                                    std::array<bool, 2> wanted) {
  TORCH_CHECK(grad.dim() >= 3, "gridwarp: grad must have shape (N, C, *points), but got ",
              grad.sym_sizes());
  const Shape shape =
      sample_shape(input, coords, grad.sym_sizes().slice(2), Options::unpack(options), constants);
  check_float(input, "input");
  check_same_device(input, "input", grad, "grad");
  TORCH_CHECK(grad.sym_sizes() == Sizes(shape) && grad.dtype() == input.dtype(),
              "gridwarp: grad must have shape ", Sizes(shape), " and dtype ", input.dtype(),
              ", but got ", grad.sym_sizes(), " and ", grad.dtype());
  const Shape nothing{0};
  return {allocate_dense(wanted[0] ? input.sym_sizes() : nothing, input.options(),
                         wanted[0] && has_channels_innermost(input)),
          allocate_dense(wanted[1] ? coords.sym_sizes() : nothing, coords.options(), false)};
}

Tensor allocate_affine_grid(const Tensor& theta, Sizes size, bool /*align_corners*/) {
  const int64_t rank = std::ssize(size);
  check_float(theta, "theta");
  TORCH_CHECK(rank >= 1 && rank <= kMaxRank && theta.dim() == 3 && theta.sym_size(1) == rank &&
                  theta.sym_size(2) == rank + 1,
              "gridwarp: theta must have shape (N, ", rank, ", ", rank + 1,
              ") for the spatial size ", size, ", but got ", theta.sym_sizes());
  check_axes(size, "size", 0);
  Shape shape = joined({theta.sym_size(0)}, size);
  shape.emplace_back(rank);
  return allocate_dense(shape, theta.options(), false);
}

Tensor allocate_affine_grid_adjoint(const Tensor& grad, bool /*align_corners*/) {
  const int64_t rank = check_image(grad, "grad");
  check_float(grad, "grad");
  TORCH_CHECK(grad.sym_size(-1) == rank, "gridwarp: grad must have shape (N, *spatial, ", rank,
              "), but got ", grad.sym_sizes());
  check_axes(grad.sym_sizes().slice(1, rank), "grad", 0);
  return allocate_dense({grad.sym_size(0), rank, rank + 1}, grad.options(), false);
}

bool resizes_channels_last(const Tensor& input) {
  return input.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

Tensor allocate_resize(const Tensor& input, Sizes size, at::IntArrayRef options) {
  const auto parsed = ResizeOptions::unpack(options);
  check_size(size, check_image(input, "input"), 1);
  check_axes(input.sym_sizes().slice(2), "input", 1);
  const auto type = input.scalar_type();
  TORCH_CHECK_TYPE(is_float(type) || parsed.taps == 1,
                   "gridwarp: only mode='nearest' resizes an input of dtype ", input.dtype(),
                   "; the others need float16, bfloat16, float32, float64 or complex");
  const bool summable = is_float(type) || at::isIntegralType(type, /*includeBool=*/false);
  TORCH_CHECK_TYPE(parsed.adjoint ? summable : !input.is_complex() && !input.is_quantized(),
                   "gridwarp: resize", parsed.adjoint ? "'s gradient" : "",
                   " takes no input of dtype ", input.dtype());
  return allocate_dense(joined({input.sym_size(0), input.sym_size(1)}, size), input.options(),
                        resizes_channels_last(input));
}

}  // namespace gridwarp::ops
