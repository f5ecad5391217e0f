// separable_filter, and its primitive _correlate, which filters one axis. That is linear in each of
// its two tensors, and its own gradient in the input with `adjoint` flipped.
#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/tensors.h"
#include "ops/resize/passes.h"

namespace gridwarp::ops {
namespace {

Passes checked_correlation(const Tensor& input, const Tensor& kernel, int64_t dim,
                           at::IntArrayRef options, int64_t padding, Constants fill) {
  Passes passes{unpack_separable(options), {}, {}, fill};
  passes.filter = filter_named("linear");  // for the dtypes that can be blended
  check_dense(input, "input");
  check_float(kernel, "a kernel");
  check_same_device(input, "input", kernel, "a kernel");
  TORCH_CHECK(kernel.dim() == 1 && kernel.sym_size(0) % 2 == 1,
              "gridwarp: a kernel must have one axis of odd length, but got shape ",
              kernel.sym_sizes());
  check_axes(kernel.sym_sizes(), "a kernel", 1);
  TORCH_CHECK_VALUE(dim >= 2 && dim < input.dim() && input.dim() <= kMaxLineAxes + 1 &&
                        !passes.prefilters && !passes.swaps_bytes && passes.cut_axis == -1,
                    "gridwarp: the axis or the options of _correlate do not fit its input");
  check_axes(input.sym_sizes().slice(2), "input", 0);
  check_data_type(input.scalar_type(), passes.filter);
  check_data_type(passes.result_type.value_or(input.scalar_type()), passes.filter);
  check_flips(input, passes.flips);
  TORCH_CHECK(fill.size() <= 1 || input.sym_size(1) == int64_t{std::ssize(fill)},
              "gridwarp: fill must be one number or one for each of the ", input.sym_size(1),
              " channels, but got ", fill.size());
  passes.paddings.assign(input.dim() - 2, padding_with_code(padding));
  passes.kernel_dim = dim;
  return passes;
}

Tensor correlation_result(const Tensor& input, const Passes& passes, const Tensor& memory = {}) {
  return allocate_dense(input.sym_sizes(),
                        input.options().dtype(passes.result_type.value_or(input.scalar_type())),
                        passes.channels_last, memory);
}

Tensor allocate_correlation(const Tensor& input, const Tensor& kernel, int64_t dim,
                            at::IntArrayRef options, int64_t padding, Constants fill) {
  return correlation_result(input, checked_correlation(input, kernel, dim, options, padding, fill));
}

Tensor correlated_in(const Tensor& memory, const Tensor& input, const Tensor& kernel, int64_t dim,
                     at::IntArrayRef options, int64_t padding, Constants fill) {
  Passes passes = checked_correlation(input, kernel, dim, options, padding, fill);
  Tensor result = correlation_result(input, passes, memory);
  passes.kernel = kernel.to(at::kDouble).contiguous();
  if (prepare_result(result)) passes.run(input, result);
  return result;
}

Tensor run_correlation(const Tensor& input, const Tensor& kernel, int64_t dim,
                       at::IntArrayRef options, int64_t padding, Constants fill) {
  return correlated_in({}, input, kernel, dim, options, padding, fill);
}

// The gradient of a kernel of `taps`, for the result of the forward direction on `lines`.
Tensor kernel_gradient(const Tensor& lines, const Tensor& grad, int64_t taps, int64_t dim,
                       bool align_corners, int64_t padding, Constants fill) {
  const auto sums = sum_type(lines.scalar_type(), grad.scalar_type(), false);
  if (lines.sym_numel() == 0) return grad.new_zeros(taps, sums);
  ParsedSeparable padded{{.result_type = sums}, filter_named("nearest")};
  padded.align_corners = align_corners;
  Shape size(lines.sym_sizes().slice(2));
  size[dim - 2] += taps - 1;
  std::vector<double> maps;
  const int64_t radius = taps / 2;
  for (int64_t d = 2; d < lines.dim(); ++d)
    maps.insert(maps.end(), {0, 1, d == dim ? -static_cast<double>(radius) : 0});
  const Tensor wide =
      separable(lines, size, pack(padded), std::vector(size.size(), padding), maps, fill);
  std::vector<Tensor> products(taps);
  for (int64_t k = 0; k < taps; ++k)
    products[k] = (wide.narrow_symint(dim, k, lines.sym_size(dim)) * grad).sum();
  return at::stack(products);
}

// Saved::options holds the dimension, the padding, the input's dtype and the options. The input is
// saved only where the kernel needs a gradient.
std::vector<Tensor> correlation_formula(const Tensor& grad, const Saved& saved,
                                        const Wanted& wanted) {
  const Tensor& kernel = saved.tensors[0];
  const int64_t dim = saved.options[0];
  const int64_t padding = saved.options[1];
  const ParsedSeparable given = unpack_separable(at::IntArrayRef(saved.options).slice(3));
  std::vector<Tensor> grads(2);
  if (wanted[0]) {
    ParsedSeparable opposite = given;
    opposite.adjoint = !given.adjoint;
    opposite.result_type = static_cast<at::ScalarType>(saved.options[2]);
    grads[0] = correlate(grad, kernel, dim, pack(opposite), padding, {});
  }
  if (wanted[1]) {
    const Tensor& input = saved.tensors[1];
    grads[1] = kernel_gradient(given.adjoint ? grad : input, given.adjoint ? input : grad,
                               kernel.sym_size(0).guard_int(__FILE__, __LINE__), dim,
                               given.align_corners, padding, saved.constants)
                   .to(kernel.dtype());
  }
  return grads;
}

Tensor correlation_autograd(const Tensor& input, const Tensor& kernel, int64_t dim,
                            at::IntArrayRef options, int64_t padding, Constants fill) {
  Tensor output = below_autograd(correlate, input, kernel, dim, options, padding, fill);
  if (!output.is_floating_point()) return output;
  if (needs_history(input, kernel)) {
    Saved saved{
        {kernel}, {}, {dim, padding, static_cast<int64_t>(input.scalar_type())}, fill.vec()};
    saved.options.insert(saved.options.end(), options.begin(), options.end());
    if (kernel.requires_grad()) saved.tensors.push_back(input);
    record(output, {input, kernel}, "GridwarpCorrelateBackward", correlation_formula, saved);
  }
  Tensor tangent;
  if (has_tangent(input))
    tangent = correlate(tangent_of(input), primal(kernel), dim, options, padding, {});
  if (has_tangent(kernel)) {
    const Tensor part = correlate(primal(input), tangent_of(kernel), dim, options, padding, fill);
    tangent = tangent.defined() ? tangent + part : part;
  }
  if (tangent.defined()) set_tangent(output, tangent);
  return output;
}

// torch.jit.trace cannot record a list that holds None. So each axis names its kernel by its place
// in `kernels`, or has -1.
Tensor separable_filter_operator(const Tensor& input, at::TensorList kernels,
                                 at::IntArrayRef places, std::string_view padding_mode,
                                 std::optional<bool> align_corners,
                                 std::optional<at::ArrayRef<double>> fill) {
  c10::List<std::optional<Tensor>> by_axis;
  for (const int64_t place : places)
    by_axis.push_back(place < 0 ? std::nullopt : std::optional(kernels.at(place)));
  return separable_filter(input, by_axis, padding_mode, align_corners == true,
                          fill.value_or(Constants{}));
}

}  // namespace

Tensor correlate(const Tensor& input, const Tensor& kernel, int64_t dim, at::IntArrayRef options,
                 int64_t padding, Constants fill) {
  static const auto op = find_operator<decltype(correlate)>("gridwarp::_correlate");
  return op.call(input, kernel, dim, options, padding, fill);
}

Tensor correlate_into(const Tensor& memory, const Tensor& input, const Tensor& kernel, int64_t dim,
                      at::IntArrayRef options, int64_t padding, Constants fill) {
  if (!memory.defined()) return correlate(input, kernel, dim, options, padding, fill);
  return correlated_in(memory, input, kernel, dim, options, padding, fill);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<separable_filter_operator>(
      m,
      "separable_filter(Tensor input, Tensor[] kernels, int[] places, "
      R"(str padding_mode="reflection", bool? align_corners=None, float[]? fill=None) -> Tensor)");
  define_primitive<allocate_correlation, run_correlation, correlation_autograd>(
      m,
      "_correlate(Tensor input, Tensor kernel, int dim, int[] options, int padding, float[] fill) "
      "-> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::separable_filter(const at::Tensor& input,
                                      const c10::List<std::optional<at::Tensor>>& kernels,
                                      std::string_view padding_mode, bool align_corners,
                                      at::ArrayRef<double> fill) {
  ops::require_kernels(input, "separable_filter");
  const int64_t rank = ops::check_image(input, "input");
  ops::check_no_axis_missing(input, static_cast<int64_t>(kernels.size()), "kernels");
  TORCH_CHECK(static_cast<int64_t>(kernels.size()) == rank,
              "gridwarp: kernels must have an entry for each of the ", rank,
              " spatial axes, but got ", kernels.size());
  SampleOptions given;
  given.padding_mode = padding_mode;
  const ops::ParsedSampling sampling = ops::parse_sampling(given, Source::grid, rank);
  TORCH_CHECK_VALUE(pads_with_fill(sampling) || std::ranges::count(fill, 0) == std::ssize(fill),
                    "gridwarp: fill is ", fill,
                    ", but only padding_mode='constant' uses it, and got '", padding_mode, "'");
  std::vector<std::pair<int64_t, at::Tensor>> axes;
  for (int64_t a = 0; a < rank; ++a) {
    const auto kernel = kernels.get(a);
    if (!kernel || !kernel->defined()) continue;
    ops::check_dense(*kernel, "a kernel");
    axes.emplace_back(a, *kernel);
  }
  if (axes.empty()) return input.clone(input.suggest_memory_format());

  ops::ParsedSeparable options;
  options.align_corners = align_corners;
  options.channels_last = input.suggest_memory_format() != at::MemoryFormat::Contiguous;
  return ops::by_parts(input, [&](at::Tensor data, bool is_real) {
    // Only the last pass rounds to the input's dtype.
    const auto type = data.scalar_type();
    for (const auto& [a, kernel] : axes) {
      options.result_type = a == axes.back().first ? type : ops::sum_type(type, type, false);
      data = ops::correlate(data, kernel, a + 2, ops::pack(options),
                            sampling.padding[rank - 1 - a].code, is_real ? fill : ops::Constants{});
    }
    return data;
  });
}
