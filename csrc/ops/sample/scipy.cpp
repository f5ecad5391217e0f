// The composites under gridwarp.compat.scipy, which turn SciPy's order and mode into options.
// They take (N, C, *spatial) data, and write `dtype` with SciPy's rounding. `margin_cval` is
// cval in the input's dtype, which is what SciPy puts into the margins of its prefilter. `memory`
// is a NumPy array's, in which the result may be put.
#include <ATen/TensorSubclassLikeUtils.h>

#include "core/axis.h"
#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/sample/as_floats.h"

namespace gridwarp::ops {
namespace {

struct ScipyMode {
  std::string_view name;
  Padding padding;
  bool align_corners;
  Extent extent;
};

// clang-format off
constexpr ScipyMode kScipyModes[] = {
    {"mirror",        padding_named("reflection"), true,  Extent::all},
    {"reflect",       padding_named("reflection"), false, Extent::all},
    {"grid-mirror",   padding_named("reflection"), false, Extent::all},
    {"grid-wrap",     padding_named("circular"),   false, Extent::all},
    {"nearest",       padding_named("border"),     false, Extent::all},
    {"grid-constant", padding_named("constant"),   false, Extent::all},
    {"constant",      padding_named("reflection"), true,  Extent::centers},
    {"wrap",          padding_named("wrap"),       true,  Extent::all},
};
// clang-format on

const ScipyMode& scipy_mode(std::string_view name) {
  const auto* found = std::ranges::find(kScipyModes, name, &ScipyMode::name);
  TORCH_CHECK_VALUE(found != std::end(kScipyModes), "gridwarp: SciPy has no mode '", name, "'");
  return *found;
}

Filter filter_of_order(int64_t order) {
  return parse_filter(order == 0 ? "nearest" : order == 1 ? "linear" : c10::str("bspline", order));
}

// What an integer result makes of cval where it is not blended.
double stored_cval(double cval, at::ScalarType dtype) {
  return is_float(dtype) ? cval : round_away(cval);
}

// Overwrites the planes of `result` whose position along `dim` is not within [0, length - 1].
void fill_outside(const Tensor& result, int64_t dim, Constants map, int64_t first, int64_t length,
                  double cval) {
  const Units<double> units{map[0], map[1], map[2]};
  const auto is_outside = [&](int64_t j) {
    const double p = units.to_pixel(static_cast<double>(first + j));
    return !(p >= 0 && p <= static_cast<double>(length - 1));
  };
  // Positions never turn back, so those outside are at the ends.
  const int64_t count = result.size(dim);
  int64_t begin = 0;
  int64_t end = count;
  while (begin < end && is_outside(begin)) ++begin;
  while (begin < end && is_outside(end - 1)) --end;
  const at::Scalar value = with_element(dtype_of(result), [&]<class S>(S) {
    const S stored = narrow<S>(stored_cval(cval, result.scalar_type()));
    if constexpr (std::is_integral_v<S>) {
      return at::Scalar(stored);
    } else {
      return at::Scalar(widen<double>(stored));
    }
  });
  if (begin > 0) result.narrow(dim, 0, begin).fill_(value);
  if (end < count) result.narrow(dim, end, count - end).fill_(value);
}

bool reaches_past_margins(const Tensor& input, Sizes size, Constants maps) {
  constexpr double kReach = kPrefilterMargin - kMaxTaps / 2.0;
  for (int64_t a = 0; 3 * a < std::ssize(maps); ++a) {
    const Units<double> units{maps[3 * a], maps[3 * a + 1], maps[3 * a + 2]};
    for (const int64_t end : {int64_t{0}, size[a].expect_int() - 1}) {
      const double p = units.to_pixel(static_cast<double>(end));
      if (!(p > -kReach && p < static_cast<double>(input.size(a + 2) - 1) + kReach)) return true;
    }
  }
  return false;
}

// A program that is being recorded must see every step, and so gets a result of its own.
Tensor usable(const std::optional<Tensor>& memory) {
  const bool is_traced = c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer);
  return memory && !is_traced && !at::isTensorSubclassLike(*memory) ? *memory : Tensor();
}

// `maps` is as for _separable. Without them this is spline_filter, in a mode that repeats. `cut`
// is empty, or has the axis along which the result is a slab, and its first index there.
Tensor scipy_separable(const Tensor& input, Sizes size, Constants maps, int64_t order,
                       std::string_view mode_name, double cval, double margin_cval, bool prefilter,
                       at::ScalarType dtype, int64_t flips, const std::optional<Tensor>& memory,
                       bool swaps_bytes, at::OptionalIntArrayRef cut) {
  require_kernels(input, "compat.scipy");
  TORCH_CHECK_VALUE(!cut || cut->size() == 2, "gridwarp: cut must be an axis and an index");
  const ScipyMode& mode = scipy_mode(mode_name);
  const Filter filter = filter_of_order(order);
  ParsedSeparable options{{.result_type = dtype, .flips = flips}};
  options.filter = filter;
  options.prefilters = prefilter && filter.is_spline();
  options.align_corners = mode.align_corners;
  options.as_scipy = true;
  options.swaps_bytes = swaps_bytes;
  if (cut) std::tie(options.cut_axis, options.first_output) = std::pair((*cut)[0], (*cut)[1]);
  const std::vector<int64_t> paddings(size.size(), mode.padding.code);
  const bool has_two_fills = options.prefilters && mode.padding.fills && margin_cval != cval;
  if (has_two_fills && reaches_past_margins(input, size, maps)) {
    // One pass cannot tell the two apart in what an earlier one left, so the prefilter goes first.
    ParsedSeparable first = options;
    first.result_type = sum_type(input.scalar_type(), dtype, true);
    Shape padded(input.sym_sizes().slice(2));
    for (auto& length : padded) length += int64_t{2} * kPrefilterMargin;
    std::vector<double> moved = maps.vec();
    for (size_t i = 2; i < moved.size(); i += 3) moved[i] += kPrefilterMargin;
    return scipy_separable(separable(input, padded, pack(first), paddings, {}, margin_cval), size,
                           moved, order, mode_name, cval, cval, false, dtype, 0, memory, false, {});
  }
  Tensor result = separable_into(usable(memory), input, size, pack(options), paddings, maps,
                                 has_two_fills ? margin_cval : cval);
  for (int64_t a = 0; mode.extent != Extent::all && 3 * a < std::ssize(maps); ++a) {
    fill_outside(result, a + 2, maps.slice(3 * a, 3),
                 a == options.cut_axis ? options.first_output : 0, input.size(a + 2), cval);
  }
  return result;
}

// One pass of gaussian_filter. `memory` may be the input's.
Tensor scipy_correlate(const Tensor& input, const Tensor& kernel, bool is_odd, int64_t dim,
                       std::string_view mode_name, double cval, at::ScalarType dtype, int64_t flips,
                       const std::optional<Tensor>& memory) {
  require_kernels(input, "compat.scipy");
  const ScipyMode& mode = scipy_mode(mode_name);
  ParsedSeparable options{{.result_type = dtype, .flips = flips}};
  options.align_corners = mode.align_corners;
  options.as_scipy = true;
  options.has_odd_kernel = is_odd;
  return correlate_into(usable(memory), input, kernel, dim, pack(options), mode.padding.code, cval);
}

// Whether a call that would first convert all of `input` should convert only what it reads.
bool should_convert_taps(const Tensor& input, const Tensor& coords, bool has_size, int64_t order) {
  constexpr int64_t kMostConverted = 4 << 20;
  if (!input.is_cpu() || at::areAnyTensorSubclassLike({input, coords}) ||
      needs_history(input, coords) || has_tangent(input, coords)) {
    return false;
  }
  const int64_t taps = power(static_cast<int>(order) + 1, static_cast<int>(input.dim()) - 2);
  return input.numel() > kMostConverted || (!has_size && coords.numel() * taps < input.numel());
}

// `coords` is a grid in pixels, or with a `size` a matrix.
Tensor scipy_sample(const Tensor& input, const Tensor& coords, at::OptionalSymIntArrayRef size,
                    int64_t order, std::string_view mode_name, double cval, double margin_cval,
                    bool prefilter, at::ScalarType dtype, int64_t flips, bool tensor_order,
                    bool channels_last, const std::optional<Tensor>& memory, bool swaps_bytes) {
  require_kernels(input, "compat.scipy");
  check_image(input, "input");
  const bool converts = order == 0 ? dtype != input.scalar_type()
                                   : order > 1 && !prefilter && input.scalar_type() != at::kDouble;
  const bool converts_taps =
      swaps_bytes || (converts && should_convert_taps(input, coords, size.has_value(), order));
  if (order == 0 && converts && !converts_taps) {
    // Nearest copies bits, so they are converted first.
    std::vector<double> identity;
    for (int64_t dim = 2; dim < input.dim(); ++dim) identity.insert(identity.end(), {0, 1, 0});
    const Tensor converted = scipy_separable(input, input.sym_sizes().slice(2), identity, 0,
                                             "mirror", 0, 0, false, dtype, flips, {}, false, {});
    return scipy_sample(converted, coords, size, 0, mode_name, cval, cval, false, dtype, 0,
                        tensor_order, channels_last, memory, false);
  }
  const ScipyMode& mode = scipy_mode(mode_name);
  ParsedSampling options;
  options.source = size ? Source::affine : Source::grid;
  options.tensor_order = tensor_order;
  options.pixel_units = options.rounds_up = options.as_scipy = true;
  options.align_corners = mode.align_corners;
  options.filter = filter_of_order(order);
  std::fill_n(options.padding, input.dim() - 2, mode.padding);
  options.extent = mode.extent;
  options.channels_last = channels_last;
  if (dtype != input.scalar_type()) options.result_type = dtype;
  options.flips = flips;
  options.converts_taps = converts_taps;
  options.swaps_bytes = swaps_bytes;

  std::vector<double> constants{SampleOptions{}.cubic_coeff_a};
  if (cval != 0 && (mode.padding.fills || mode.extent != Extent::all)) {
    constants.push_back(order == 0 ? stored_cval(cval, dtype) : cval);
  }
  options.non_finite_fill = has_non_finite_fill(input, constants);
  const Sizes points = size.value_or(implied_size());
  if (order < 2 || converts_taps)
    return sample_into(usable(memory), input, coords, points, pack(options), constants);
  return sample_as_floats(input, coords, points, options, constants, prefilter, margin_cval,
                          usable(memory));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  const std::string shared =
      "int order, str mode, float cval, float margin_cval, bool prefilter, ScalarType dtype, int "
      "flips";
  const std::string for_arrays = "Tensor? memory=None, bool swaps_bytes=False";
  define_public<scipy_separable>(m, "_scipy_separable(Tensor input, SymInt[] size, float[] maps, " +
                                        shared + ", " + for_arrays +
                                        ", int[]? cut=None) -> Tensor");
  define_public<scipy_correlate>(
      m,
      "_scipy_correlate(Tensor input, Tensor kernel, bool is_odd, int dim, str mode, float cval, "
      "ScalarType dtype, int flips, Tensor? memory) -> Tensor");
  define_public<scipy_sample>(m, "_scipy_sample(Tensor input, Tensor coords, SymInt[]? size, " +
                                     shared + ", bool tensor_order, bool channels_last, " +
                                     for_arrays + ") -> Tensor");
}

}  // namespace gridwarp::ops
