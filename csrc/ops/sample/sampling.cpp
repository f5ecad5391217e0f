// Checks the operands of sampling, and describes them to a back end.
#include "ops/sample/sampling.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/layout.h"
#include "ops/common/checks.h"

namespace gridwarp::ops {
namespace {

thread_local GridWatch* current_watch = nullptr;

// The rank that coordinates are shaped for, with or without their batch axis; 0 if that is unclear.
int64_t implied_rank(const Tensor& coords, Source source) {
  if (coords.dim() < 2) return 0;
  const auto length = [&](int64_t dim) { return coords.sym_size(dim).maybe_as_int().value_or(0); };
  if (source == Source::grid) return length(-1);
  if (source == Source::affine) return length(-1) - 1;
  if (length(1) == 0 || length(1) == coords.dim() - 2) return length(1);
  return length(0) == coords.dim() - 1 ? length(0) : 0;
}

void check_antialias(const Operands& call, int64_t rank) {
  const ParsedSampling& options = call.options;
  check_can_antialias(options);
  TORCH_CHECK_VALUE(!options.as_scipy && !options.result_type && options.flips == 0,
                    "gridwarp: options has a conversion that antialias does not take");
  TORCH_CHECK_VALUE(
      rank == 2 || (rank == 3 && call.coords.sym_size(1) == rank),
      "gridwarp: antialias takes an affine map in 2-D or 3-D, or a projective one in 2-D, "
      "but got theta of shape ",
      call.coords.sym_sizes());
  TORCH_CHECK_VALUE(
      options.matrix_entry <= 16 && (options.matrix_entry == 0 || options.order[0] > 0),
      "gridwarp: options names an entry that the matrix does not have");
  TORCH_CHECK_NOT_IMPLEMENTED(int64_t{options.order[0]} + options.order[1] + options.order[2] <= 1,
                              "gridwarp: an antialiased warp has only a first derivative in theta");
}

}  // namespace

Shape with_margins(Sizes spatial, const ParsedSampling& options, int sign) {
  Shape shape(spatial);
  for (size_t a = 0; options.has_margins && a < shape.size(); ++a) {
    c10::SymInt& length = shape[shape.size() - 1 - a];
    length += sign * int64_t{2} * margin_of(options.padding[a], length);
  }
  return shape;
}

int64_t check_input_rank(const Tensor& input, const Tensor& coords, Source source) {
  const int64_t rank = check_image(input, "input");
  check_dense(coords, coords_name(source));
  check_no_axis_missing(input, implied_rank(coords, source), coords_name(source));
  return rank;
}

bool has_non_finite_fill(const Tensor& data, Constants constants) {
  if (constants.size() < 2) return false;
  const bool wide = c10::toRealValueType(data.scalar_type()) == at::kDouble;
  const double most = wide ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  return !std::ranges::all_of(constants.slice(1), [&](double v) { return std::abs(v) <= most; });
}

Operands::Operands(const Tensor& data, const Tensor& coords, Sizes size, at::IntArrayRef options,
                   Constants constants)
    : data(data),
      coords(coords),
      size(size),
      options(unpack_sampling(options)),
      constants(constants) {
  // Programs of the first release do not hold this entry.
  this->options.non_finite_fill |= has_non_finite_fill(data, constants);
}

Sizes check_coords(const Operands& call, Sizes stored, Sizes size) {
  const Tensor& coords = call.coords;
  const ParsedSampling& options = call.options;
  const Shape within_margins = with_margins(stored, options, -1);
  const Sizes spatial = within_margins;
  if (options.has_margins) {
    TORCH_CHECK_VALUE(options.filter.is_spline(), "gridwarp: options has margins without a spline");
    check_axes(spatial, "the image within its margins", 1);
  }
  const int64_t rank = std::ssize(spatial);
  check_float(coords, coords_name(options.source));
  const Sizes shape = coords.sym_sizes();
  TORCH_CHECK_VALUE(!options.antialias || options.source == Source::affine,
                    "gridwarp: only warp_affine can antialias");
  if (options.source == Source::grid) {
    TORCH_CHECK(coords.dim() >= 3 && shape.back() == rank,
                "gridwarp: grid must have shape (N, *points, ", rank,
                "), with at least one point axis, for ", rank, "-D data, but got ", shape,
                batch_axis_hint(coords.dim() == 2));
    return shape.slice(1, shape.size() - 2);
  }
  if (options.source == Source::flow) {
    TORCH_CHECK(coords.dim() == rank + 2 && shape[1] == rank && shape.slice(2) == spatial,
                "gridwarp: flow must have shape (N, ", rank,
                ", *spatial) with the input's spatial size ", spatial, ", but got ", shape,
                batch_axis_hint(coords.dim() == rank + 1));
    return shape.slice(2);
  }
  TORCH_CHECK(
      coords.dim() == 3 && (shape[1] == rank || shape[1] == rank + 1) && shape[2] == rank + 1,
      "gridwarp: theta must have shape (N, ", rank, ", ", rank + 1, ") or (N, ", rank + 1, ", ",
      rank + 1, ") for ", rank, "-D data, but got ", shape, batch_axis_hint(coords.dim() == 2));
  check_size(size, rank, 0);
  if (options.antialias) check_antialias(call, rank);
  return size;
}

void check_constants(const Operands& call) {
  const auto& [data, coords, size, options, constants] = call;
  TORCH_CHECK_VALUE(!constants.empty() && std::isfinite(constants[0]),
                    "gridwarp: cubic_coeff_a must be a finite number");
  const Constants fill = constants.slice(1);
  TORCH_CHECK(fill.size() <= 1 || data.sym_size(1) == int64_t{std::ssize(fill)},
              "gridwarp: fill must be one number or one for each of the ", data.sym_size(1),
              " channels, but got ", fill.size());
  TORCH_CHECK_VALUE(
      is_float(call.result_type()) ||
          std::all_of(fill.begin(), fill.end(), [](double v) { return std::isfinite(v); }),
      "gridwarp: fill must be finite for ", dtype_name(call.result_type()), " data, but got ",
      fill);
  check_order(options.filter, std::ranges::max(options.order));
}

void check_order(const Filter& filter, int64_t order) {
  TORCH_CHECK_VALUE(filter.taps > 1 || order == 0,
                    "gridwarp: options asks for a derivative of nearest, which is zero");
  TORCH_CHECK_NOT_IMPLEMENTED(order <= filter.highest_order, "gridwarp: mode='", filter.name,
                              "' has derivatives in the coordinates only up to order ",
                              filter.highest_order);
}

void check_conversion(const Operands& call) {
  const Filter& filter = call.options.filter;
  const auto input = call.data.scalar_type();
  const auto result = call.result_type();
  if (call.options.converts_taps || call.options.swaps_bytes) {
    TORCH_CHECK_VALUE(call.options.converts_taps && call.options.as_scipy && !call.options.votes &&
                          !call.data.is_cuda(),
                      "gridwarp: options converts taps, which is only for compat.scipy on the CPU");
    return check_data_type(result, filter);
  }
  const bool converts = input != result || (call.options.as_scipy && filter.taps > 1);
  if (!converts && (!filter.needs_floats() || call.options.antialias)) return;
  check_data_type(result, filter, call.options.votes);
  const bool wide = sums_in_double(call.options, dtype_of(input), dtype_of(result));
  const bool has_kernel = filter.taps == 2
                              ? !call.options.votes
                              : filter.needs_floats() && input == (wide ? at::kDouble : at::kFloat);
  TORCH_CHECK_TYPE(has_kernel, "gridwarp: _sample has no ", filter.name, " kernel from ",
                   dtype_name(input), " to ", dtype_name(result));
}

void check_has_adjoint(const ParsedSampling& options) {
  TORCH_CHECK_VALUE(!options.votes, "gridwarp: mode='label' is not linear, so it has no adjoint");
  TORCH_CHECK_VALUE(options.flips == 0 && !options.result_type && !options.converts_taps,
                    "gridwarp: options has a conversion that only the forward pass takes");
}

Shape check_sample(const Operands& call) {
  const Tensor& input = call.data;
  const char* name = coords_name(call.options.source);
  check_input_rank(input, call.coords, call.options.source);
  const Sizes spatial = input.sym_sizes().slice(2);
  check_axes(spatial, "input", 1);
  check_data_type(input.scalar_type(), call.options.filter, call.options.votes);
  check_conversion(call);
  check_flips(input, call.options.flips);
  check_same_device(input, "input", call.coords, name);
  const Sizes points = check_coords(call, spatial, call.size);
  check_constants(call);
  return joined({common_batch(input, "input", call.coords, name), input.sym_size(1)}, points);
}

ScopedWatch::ScopedWatch(double most)
    : GridWatch{most}, outer_(std::exchange(current_watch, this)) {}

ScopedWatch::~ScopedWatch() { current_watch = outer_; }

SamplingCall::SamplingCall(const Operands& operands, const Tensor& image, const Tensor& values)
    : held_coords(points_of_coords(operands.coords, operands.options.source)),
      device(image.device()) {
  const auto& [data, coords, size, options, constants] = operands;
  Sampling& s = sampling;
  static_cast<Interpolation&>(s) = options;
  s.coords = coordinates_of(coords, held_coords, image.dim() - 2, values.sizes().slice(2), options);
  s.batch = std::max(values.size(0), coords.size(0));
  s.channels = image.size(1);
  s.image_batch = image.size(0);
  set_innermost_first(s.size, image.sizes().slice(2));
  s.coords.longest_input = std::ranges::max(s.size);
  for (int a = 0; a < kMaxRank; ++a) {
    const bool has_margin = options.has_margins && a < s.coords.rank;
    s.margin[a] = has_margin ? prefilter_margin(s.padding[a], s.size[a] == 1) : 0;
  }
  s.cubic_a = constants[0];
  s.fill = constants.size() > 1 ? &constants[1] : nullptr;
  s.fill_stride = constants.size() > 2 ? 1 : 0;
  if (options.source == Source::grid) s.watch = current_watch;
}

}  // namespace gridwarp::ops
