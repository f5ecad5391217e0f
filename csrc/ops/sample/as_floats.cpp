// Composes _separable with _sample and _splat.
#include "ops/sample/as_floats.h"

#include "ops/common/autograd.h"
#include "ops/common/checks.h"

namespace gridwarp::ops {
namespace {

Tensor run_prefilter(const Tensor& input, Sizes size, const ParsedSampling& sampling,
                     Constants fill, const Conversions& conversions, bool adjoint) {
  ParsedSeparable options{conversions};
  options.filter = sampling.filter;
  options.prefilters = true;
  options.align_corners = sampling.align_corners;
  options.adjoint = adjoint;
  c10::SmallVector<int64_t, kMaxRank> paddings;
  for (size_t a = size.size(); a-- > 0;) paddings.push_back(sampling.padding[a].code);
  return separable(input, size, pack(options), paddings, {}, fill);
}

// torch would also convert a tangent, without a look at its storage.
Tensor converted(const Tensor& data, at::ScalarType type) {
  if (has_tangent(data)) check_dense(tangent_of(data), "the tangent");
  return data.to(type);
}

}  // namespace

Tensor spline_coefficients(const Tensor& image, const ParsedSampling& options, Constants fill,
                           at::ScalarType type) {
  const Shape padded = with_margins(image.sym_sizes().slice(2), options);
  check_axes(padded, "input with its margins", 1);
  return run_prefilter(
      image, padded, options, fill,
      {.channels_last = has_channels_innermost(image), .result_type = type, .flips = options.flips},
      /*adjoint=*/false);
}

Tensor sample_as_floats(const Tensor& input, const Tensor& coords, Sizes size,
                        ParsedSampling options, Constants constants, bool prefilter,
                        Constants margin_fill, const Tensor& memory) {
  // A bad call is refused before the work on the image, and in the words of what was given.
  ParsedSampling as_linear = options;
  as_linear.filter = filter_named("linear");
  const Operands given{input, coords, size, pack(as_linear), constants};
  check_sample(given);

  const auto result = given.result_type();
  const auto sums = sum_type(input.scalar_type(), result, options.as_scipy);
  options.has_margins = prefilter &= options.filter.is_spline();
  const Tensor coefficients =
      prefilter ? spline_coefficients(input, options, margin_fill, sums) : converted(input, sums);
  if (prefilter) options.flips = 0;
  options.result_type = result == sums ? std::nullopt : std::optional(result);
  return sample_into(memory, coefficients, coords, size, pack(options), constants);
}

Tensor splat_as_floats(const Tensor& values, const Tensor& grid, Sizes size, ParsedSampling options,
                       double cubic_a, bool prefilter) {
  check_float(values, "values");
  check_axes(size, "size", 1);
  const auto result = values.scalar_type();
  options.has_margins = prefilter &= options.filter.is_spline();
  const Tensor sums = splat(converted(values, sum_type(result, result, false)), grid,
                            with_margins(size, options), pack(options), {cubic_a});
  if (!prefilter) return sums.to(result);
  return run_prefilter(sums, size, options, {},
                       {.channels_last = options.channels_last, .result_type = result},
                       /*adjoint=*/true);
}

}  // namespace gridwarp::ops
