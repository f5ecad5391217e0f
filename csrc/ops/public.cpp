// The public operators: names, autocast, complex data and other devices, over the primitives.
#include <ATen/autocast_mode.h>
#include <gridwarp/gridwarp.h>
#include <torch/library.h>

#include "ops/shapes.h"

namespace gridwarp {
namespace {

using at::Tensor;
using ops::Options;
using ops::Sizes;

bool has_kernels(const Tensor& tensor) {
  return tensor.is_cpu() || tensor.is_cuda() || tensor.is_meta();
}

void require_kernels(const Tensor& tensor, const char* name) {
  TORCH_CHECK(has_kernels(tensor), "gridwarp: ", name, " has no kernels for device ",
              tensor.device(), "; it runs on CPU and CUDA");
}

// Nothing is ever lowered, so autocast can only raise half precision to float32.
Tensor raised_if(bool condition, const Tensor& tensor) {
  const bool half = tensor.scalar_type() == at::kHalf || tensor.scalar_type() == at::kBFloat16;
  return half && condition ? tensor.to(at::kFloat) : tensor;
}

bool autocasts(const Tensor& tensor) {
  return (tensor.is_cpu() || tensor.is_cuda()) &&
         at::autocast::is_autocast_enabled(tensor.device().type());
}

// Stock's sampler runs in float32 on the CPU, and in the wider of its two types on CUDA.
Tensor autocast_data(const Tensor& data, const Tensor& coords) {
  return raised_if(autocasts(data) && (data.is_cpu() || data.dtype() != coords.dtype()), data);
}

// Runs a real operator on the two parts of complex data, which are views.
template <class Op>
Tensor by_parts(const Tensor& data, const Op& op) {
  if (!data.is_complex()) return op(data, true);
  return at::complex(op(at::real(data), true), op(at::imag(data), false));
}

Options parse(const SampleOptions& given, Source source, int64_t rank) {
  return {source,
          ops::parse_taps(given.mode),
          given.align_corners,
          given.pixel_coords || source == Source::flow,
          ops::parse_tensor_order(given.indexing),
          given.channels_last,
          ops::parse_padding(given.padding_mode, rank)};
}

bool has_fill(const SampleOptions& given) {
  return std::any_of(given.fill.begin(), given.fill.end(), [](double v) { return v != 0; });
}

c10::SmallVector<double, 5> constants_of(const SampleOptions& given, const Options& options,
                                         const Tensor& input) {
  c10::SmallVector<double, 5> constants{given.cubic_coeff_a};
  const bool used =
      std::count(options.padding.begin(), options.padding.end(), Padding::constant) > 0;
  TORCH_CHECK_VALUE(used || !has_fill(given), "gridwarp: fill is ", at::ArrayRef(given.fill),
                    ", but only padding_mode='constant' uses it, and got '", given.padding_mode,
                    "'");
  // A list of zeros of the wrong length goes along too, to be refused.
  if (has_fill(given) || (given.fill.size() > 1 && input.sym_size(1) != std::ssize(given.fill))) {
    constants.append(given.fill.begin(), given.fill.end());
  }
  if (input.scalar_type() == at::kBool) {
    for (size_t i = 1; i < constants.size(); ++i) constants[i] = constants[i] != 0 ? 1 : 0;
  }
  return constants;
}

Tensor sample_from(Source source, const Tensor& input, const Tensor& coords, Sizes size,
                   const SampleOptions& given) {
  const Options options = parse(given, source, ops::check_image(input, "input"));
  const auto constants = constants_of(given, options, input);
  return by_parts(autocast_data(input, coords), [&](const Tensor& part, bool real) {
    return ops::sample(part, coords, size, options.pack(),
                       ops::Constants(constants).slice(0, real ? constants.size() : 1));
  });
}

Tensor stock_grid_sample(const Tensor& input, const Tensor& grid, const SampleOptions& given) {
  const int64_t rank = ops::check_image(input, "input");
  const Options options = parse(given, Source::grid, rank);
  const Padding padding = options.padding[0];
  TORCH_CHECK(
      std::count(options.padding.begin(), options.padding.begin() + rank, padding) == rank &&
          padding <= Padding::reflection && !options.pixel_units && !options.tensor_order &&
          !has_fill(given) && given.cubic_coeff_a == SampleOptions{}.cubic_coeff_a &&
          !options.channels_last,
      "gridwarp: grid_sample has no kernels for device ", input.device(),
      ", where it takes only the options of torch.nn.functional.grid_sample");
  constexpr int64_t kStockModeOfTaps[] = {0, 1, 0, 0, 2};
  return at::grid_sampler(input, grid, kStockModeOfTaps[options.taps],
                          static_cast<int64_t>(padding), options.align_corners);
}

}  // namespace

Tensor grid_sample(const Tensor& input, const Tensor& grid, const SampleOptions& options) {
  if (!has_kernels(input)) return stock_grid_sample(input, grid, options);
  return sample_from(Source::grid, input, grid, {}, options);
}

Tensor warp_affine(const Tensor& input, const Tensor& theta, at::OptionalSymIntArrayRef size,
                   const SampleOptions& options) {
  require_kernels(input, "warp_affine");
  ops::check_image(input, "input");
  return sample_from(Source::affine, input, theta, size.value_or(input.sym_sizes().slice(2)),
                     options);
}

Tensor warp_flow(const Tensor& input, const Tensor& flow, const SampleOptions& options) {
  require_kernels(input, "warp_flow");
  return sample_from(Source::flow, input, flow, {}, options);
}

Tensor splat(const Tensor& values, const Tensor& grid, Sizes size, const SampleOptions& options) {
  require_kernels(values, "splat");
  TORCH_CHECK(!size.empty() && size.size() <= kMaxRank,
              "gridwarp: size must have 1 to 3 spatial axes, but got ", size);
  TORCH_CHECK_VALUE(!has_fill(options), "gridwarp: splat takes no fill");
  const auto packed = parse(options, Source::grid, std::ssize(size)).pack();
  return by_parts(autocast_data(values, grid), [&](const Tensor& part, bool) {
    return ops::splat(part, grid, size, packed, {options.cubic_coeff_a});
  });
}

Tensor affine_grid(const Tensor& theta, Sizes size, bool align_corners) {
  TORCH_CHECK(size.size() == 4 || size.size() == 5,
              "gridwarp: size must be (N, C, H, W) or (N, C, D, H, W), but got ", size);
  TORCH_CHECK(theta.dim() == 3 && theta.sym_size(0) == size[0],
              "gridwarp: theta must hold one matrix for each of the ", size[0], " items of size ",
              size, ", but got shape ", theta.sym_sizes());
  if (!has_kernels(theta)) return at::affine_grid_generator_symint(theta, size, align_corners);
  return ops::affine_grid(raised_if(autocasts(theta), theta), size.slice(2), align_corners);
}

Tensor resize(const Tensor& input, Sizes size, std::string_view mode,
              std::string_view coordinate_mode, std::string_view nearest_mode) {
  require_kernels(input, "resize");
  const ops::ResizeOptions options{ops::parse_taps(mode),
                                   ops::parse_coordinate_mode(coordinate_mode),
                                   ops::parse_nearest_mode(nearest_mode)};
  // Autocast raises F.interpolate on CUDA only.
  return by_parts(
      raised_if(input.is_cuda() && autocasts(input), input),
      [&](const Tensor& part, bool) { return ops::resize(part, size, options.pack()); });
}

namespace {

// The schemas spell SampleOptions out as arguments, in the order of its members.
using Name = std::string_view;
using Flag = std::optional<bool>;
using Fill = at::ArrayRef<double>;

Tensor grid_sample_op(const Tensor& input, const Tensor& grid, Name mode, Name padding, Flag align,
                      bool pixels, Name indexing, Fill fill, double a, bool channels_last) {
  return grid_sample(
      input, grid, {mode, padding, align == true, pixels, indexing, fill.vec(), a, channels_last});
}

Tensor warp_affine_op(const Tensor& input, const Tensor& theta, at::OptionalSymIntArrayRef size,
                      Name mode, Name padding, Flag align, bool pixels, Name indexing, Fill fill,
                      double a, bool channels_last) {
  return warp_affine(
      input, theta, size,
      {mode, padding, align == true, pixels, indexing, fill.vec(), a, channels_last});
}

Tensor warp_flow_op(const Tensor& input, const Tensor& flow, Name mode, Name padding, Flag align,
                    Name indexing, Fill fill, double a, bool channels_last) {
  return warp_flow(input, flow,
                   {mode, padding, align == true, true, indexing, fill.vec(), a, channels_last});
}

Tensor splat_op(const Tensor& values, const Tensor& grid, Sizes size, Name mode, Name padding,
                Flag align, bool pixels, Name indexing, double a, bool channels_last) {
  return splat(values, grid, size,
               {mode, padding, align == true, pixels, indexing, {}, a, channels_last});
}

Tensor affine_grid_op(const Tensor& theta, Sizes size, Flag align) {
  return affine_grid(theta, size, align == true);
}

void register_public(torch::Library& m) {
  m.impl("grid_sample", TORCH_FN(grid_sample_op));
  m.impl("warp_affine", TORCH_FN(warp_affine_op));
  m.impl("warp_flow", TORCH_FN(warp_flow_op));
  m.impl("splat", TORCH_FN(splat_op));
  m.impl("affine_grid", TORCH_FN(affine_grid_op));
  m.impl("resize", TORCH_FN(resize));
}

}  // namespace

TORCH_LIBRARY_IMPL(gridwarp, CompositeImplicitAutograd, m) { register_public(m); }
// Without this, vmap would loop over the samples instead of reaching the primitives' rules.
TORCH_LIBRARY_IMPL(gridwarp, FuncTorchBatchedDecomposition, m) { register_public(m); }

}  // namespace gridwarp
