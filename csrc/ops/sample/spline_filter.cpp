// spline_filter: the primitive _separable, for the paddings whose coefficients need no margins.
#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/sample/as_floats.h"
#include "ops/sample/sampler_schema.h"

namespace gridwarp::ops {
namespace {

Tensor spline_filter_operator(const Tensor& input, Name mode, Name padding_mode, Flag align) {
  return spline_filter(input, mode, padding_mode, align == true);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<spline_filter_operator>(
      m, R"(spline_filter(Tensor input, str mode="bspline3", str padding_mode="reflection", )"
         "bool? align_corners=None) -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::spline_filter(const at::Tensor& input, std::string_view mode,
                                   std::string_view padding_mode, bool align_corners) {
  ops::require_kernels(input, "spline_filter");
  const int64_t rank = ops::check_image(input, "input");
  SampleOptions given;
  given.mode = mode;
  given.padding_mode = padding_mode;
  given.align_corners = align_corners;
  const ops::ParsedSampling options = ops::parse_sampling(given, Source::grid, rank);
  TORCH_CHECK_VALUE(options.filter.is_spline(),
                    "gridwarp: spline_filter's mode must be 'bspline2' to 'bspline5', but got '",
                    mode, "'");
  for (int64_t a = 0; a < rank; ++a) {
    TORCH_CHECK_VALUE(prefilter_margin(options.padding[a], false) == 0,
                      "gridwarp: spline_filter's padding_mode must be 'reflection' or 'circular', "
                      "where the coefficients have the image's size, but got '",
                      padding_mode, "'");
  }
  return ops::by_parts(input, [&](const at::Tensor& part, bool) {
    const auto type = part.scalar_type();
    return ops::spline_coefficients(part, options, {}, ops::sum_type(type, type, false));
  });
}
