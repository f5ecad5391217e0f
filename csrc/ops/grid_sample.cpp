// grid_sample: the primitive _sample with a stored grid, or stock on other devices.
#include <ATen/ops/grid_sampler.h>

#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/sampler_schema.h"

namespace gridwarp::ops {
namespace {

Tensor stock_grid_sample(const Tensor& input, const Tensor& grid, const SampleOptions& given) {
  const int64_t rank = check_image(input, "input");
  const Options options = parse_options(given, Source::grid, rank);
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

template <class... Last>
struct GridSampleOperator {
  static Tensor call(const Tensor& input, const Tensor& grid, Name mode, Name padding, Flag align,
                     bool pixels, Name indexing, Fill fill, Last... last) {
    return grid_sample(input, grid,
                       {mode, padding, align == true, pixels, indexing, fill.vec(), last...});
  }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<WithLastOptions<GridSampleOperator>::call>(
      m, "grid_sample(Tensor input, Tensor grid, " +
             sampler_options(/*has_pixel_coords=*/true, /*has_fill=*/true) + ") -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::grid_sample(const at::Tensor& input, const at::Tensor& grid,
                                 const SampleOptions& options) {
  if (!ops::has_kernels(input)) return ops::stock_grid_sample(input, grid, options);
  return ops::sample_from(Source::grid, input, grid, ops::implied_size(), options);
}
