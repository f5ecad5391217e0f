// grid_sample, warp_affine and warp_flow: the primitive _sample with a grid, a matrix or a flow.
// splat has the same options, and is registered here too.
#include <ATen/ops/grid_sampler.h>

#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/warning.h"
#include "ops/sample/as_floats.h"
#include "ops/sample/sampler_schema.h"

namespace gridwarp::ops {
namespace {

// Where labels are sampled, a fill that changes becomes another label.
void warn_if_fill_changes(const Tensor& input, Constants fill) {
  const auto type = input.scalar_type();
  if (!at::isIntegralType(type, /*includeBool=*/false)) return;
  for (const double value : fill) {
    const double stored =
        with_element(dtype_of(input), [&]<class S>(S) { return widen<double>(narrow<S>(value)); });
    if (std::isfinite(value) && stored != value) {
      warn(c10::str("gridwarp: ", dtype_name(input), " cannot hold the fill ", value,
                    ", so it becomes ", stored));
      return;
    }
  }
}

c10::SmallVector<double, 5> constants_of(const SampleOptions& given, const ParsedSampling& options,
                                         const Tensor& input) {
  c10::SmallVector<double, 5> constants{given.cubic_coeff_a};
  const bool used = pads_with_fill(options) || options.extent != Extent::all;
  TORCH_CHECK_VALUE(used || !has_fill(given), "gridwarp: fill is ", at::ArrayRef(given.fill),
                    ", but only padding_mode='constant' or an extent uses it, and got '",
                    given.padding_mode, "'");
  // A list of zeros of the wrong length goes along too, to be refused.
  if (has_fill(given) ||
      (given.fill.size() > 1 && input.sym_size(1) != int64_t{std::ssize(given.fill)})) {
    constants.append(given.fill.begin(), given.fill.end());
  }
  if (input.scalar_type() == at::kBool) {
    for (size_t i = 1; i < constants.size(); ++i) constants[i] = constants[i] != 0 ? 1 : 0;
  }
  if (options.filter.taps == 1 || options.votes) warn_if_fill_changes(input, given.fill);
  return constants;
}

Tensor sample_from(Source source, const Tensor& input, const Tensor& coords, Sizes size,
                   const SampleOptions& given) {
  ParsedSampling options = parse_sampling(given, source, check_input_rank(input, coords, source));
  const auto constants = constants_of(given, options, input);
  options.non_finite_fill = has_non_finite_fill(input, constants);
  return by_parts(autocast_data(input, coords), [&](const Tensor& part, bool real) {
    const Constants own = Constants(constants).slice(0, real ? constants.size() : 1);
    if (!options.filter.needs_floats() || options.antialias)
      return sample(part, coords, size, pack(options), own);
    return sample_as_floats(part, coords, size, options, own, given.prefilter, own.slice(1));
  });
}

Tensor stock_grid_sample(const Tensor& input, const Tensor& grid, const SampleOptions& given) {
  const int64_t rank = check_image(input, "input");
  const ParsedSampling options = parse_sampling(given, Source::grid, rank);
  const auto* mode = std::ranges::find(kStockFilters, options.filter.code, &Filter::code);
  const auto* padding = std::ranges::find(kStockPaddings, options.padding[0].code, &Padding::code);
  const bool one_padding = std::ranges::count(options.padding, options.padding + rank,
                                              options.padding[0].code, &Padding::code) == rank;
  TORCH_CHECK(mode != kStockFilters.end() && padding != kStockPaddings.end() && one_padding &&
                  !options.pixel_units && !options.tensor_order && !has_fill(given) &&
                  given.cubic_coeff_a == SampleOptions{}.cubic_coeff_a && !options.channels_last &&
                  !options.votes && !options.rounds_up && options.extent == Extent::all,
              "gridwarp: grid_sample has no kernels for device ", input.device(),
              ", where it takes only the options of torch.nn.functional.grid_sample");
  return at::grid_sampler(input, grid, mode - kStockFilters.begin(),
                          padding - kStockPaddings.begin(), options.align_corners);
}

template <auto Function, class... Leading>
struct SamplerOperator {
  template <class... O>
  static Tensor call(Leading... leading, typename O::Argument... given) {
    SampleOptions options;
    (O::set(options, given), ...);
    return Function(leading..., options);
  }
};

// `Function` takes the `Leading` arguments, whose schema is `head`, and then SampleOptions.
template <Sampler S, auto Function, class... Leading>
void define_sampler(torch::Library& m, const char* head) {
  const auto define = [&]<class... O>(O... option) {
    define_public<&SamplerOperator<Function, Leading...>::template call<O...>>(
        m, c10::str(head, c10::str(", ", option.schema)..., ") -> Tensor"));
  };
  std::apply(define, options_of<S>());
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  using In = const Tensor&;
  define_sampler<kGridSample, grid_sample, In, In>(m, "grid_sample(Tensor input, Tensor grid");
  define_sampler<kWarpAffine, warp_affine, In, In, at::OptionalSymIntArrayRef>(
      m, "warp_affine(Tensor input, Tensor theta, SymInt[]? size=None");
  define_sampler<kWarpFlow, warp_flow, In, In>(m, "warp_flow(Tensor input, Tensor flow");
  define_sampler<kSplat, gridwarp::splat, In, In, Sizes>(
      m, "splat(Tensor values, Tensor grid, SymInt[] size");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::grid_sample(const at::Tensor& input, const at::Tensor& grid,
                                 const SampleOptions& options) {
  if (!ops::has_kernels(input)) return ops::stock_grid_sample(input, grid, options);
  return ops::sample_from(Source::grid, input, grid, ops::implied_size(), options);
}

at::Tensor gridwarp::warp_affine(const at::Tensor& input, const at::Tensor& theta,
                                 at::OptionalSymIntArrayRef size, const SampleOptions& options) {
  ops::require_kernels(input, "warp_affine");
  ops::check_image(input, "input");
  return ops::sample_from(Source::affine, input, theta, size.value_or(input.sym_sizes().slice(2)),
                          options);
}

at::Tensor gridwarp::warp_flow(const at::Tensor& input, const at::Tensor& flow,
                               const SampleOptions& options) {
  ops::require_kernels(input, "warp_flow");
  return ops::sample_from(Source::flow, input, flow, ops::implied_size(), options);
}
