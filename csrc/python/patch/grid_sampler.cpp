// grid_sampler_2d and _3d, and their backward passes.
#include "python/patch/grid_sampler.h"

#include <ATen/Context.h>

#include <limits>

#include "ops/sample/sampling.h"

namespace gridwarp::patch {
namespace {

constexpr const char* kNotFinite = "NaN, inf or huge numbers in the grid";

// The classes of calls that we win, as found by the sweeps in the benchmarks.
bool is_worth_sampling(const Tensor& input, const Tensor& grid,
                       const ops::ParsedSampling& options) {
  if (chosen().small) return true;
  const int64_t rank = grid.size(-1);
  const int64_t points = grid.numel() / rank;
  const int taps = power(options.filter.taps, static_cast<int>(rank));
  const double work = static_cast<double>(points) * static_cast<double>(input.size(1) + 1) * taps;
  if (rank == 3) return work >= 16384 && (taps > 1 || points >= 512 * grid.size(0));
  // In 2-D stock has vectors too. It is as fast where most points need their padding.
  const bool has_interior = std::min(input.size(2), input.size(3)) > 2;
  return work >= 65536 && has_interior && (taps > 1 || !options.padding[0].clamps);
}

// Stock's result at a point that is not finite depends on the mode, the rank and the processor.
// So it gets every grid that has one, or whose positions could overflow in its arithmetic.
double farthest(const ops::ParsedSampling& options) {
  return options.padding[0].mirrors ? 0x1p20 : 0x1p90;
}

// Null for a call that we take.
const char* why_leave(const Tensor& input, const Tensor& grid,
                      const std::optional<ops::ParsedSampling>& options, int64_t rank) {
  if (!options || !is_plain_image(input, rank) || !is_plain_image(grid, rank) ||
      input.dtype() != grid.dtype() || input.device() != grid.device() ||
      input.size(0) != grid.size(0) || grid.size(-1) != rank) {
    return kOtherForm;
  }
  const int taps = options->filter.taps;
  if (taps == 4 && rank == 3 && torch_is_before(15)) return kOtherForm;
  // There stock's cubic gives NaN for a NaN grid, and only the CPU can watch for one.
  if (taps == 4 && input.is_cuda()) return "cubic on CUDA";
  if (taps == 1 && has_other_ties(input.sizes(), input.scalar_type(), *options)) {
    return "torch rounds its ties otherwise";
  }
  return is_worth_sampling(input, grid, *options) ? nullptr : kNoGain;
}

void grid_sampler(const Call& call, int64_t rank) {
  const Tensor& input = call.tensor(0);
  const Tensor& grid = call.tensor(1);
  const auto options = grid_sampler_options(call, 2);
  if (const char* reason = why_leave(input, grid, options, rank)) return call.leave(reason);
  ops::ScopedWatch watch(farthest(*options));
  Tensor output = ops::sample(input, grid, ops::implied_size(), ops::pack(*options), kStockCubic);
  if (!watch.has_tripped) return call.give({output});
  output.reset();  // before the original needs as much
  call.leave(kNotFinite);
}

bool is_plain_gradient(const Tensor& grad, const Tensor& input, const Tensor& grid) {
  const auto points = grid.sizes().slice(1, grid.dim() - 2);
  return grad.dim() == input.dim() && grad.sizes().slice(0, 2) == input.sizes().slice(0, 2) &&
         grad.sizes().slice(2) == points && grad.dtype() == input.dtype() &&
         grad.device() == input.device() &&
         !(grad.is_cuda() && at::globalContext().deterministicAlgorithms());  // stock refuses
}

void grid_sampler_backward(const Call& call, int64_t rank) {
  const Tensor& grad = call.tensor(0);
  const Tensor& input = call.tensor(1);
  const Tensor& grid = call.tensor(2);
  const auto options = grid_sampler_options(call, 3);
  if (const char* reason = why_leave(input, grid, options, rank)) return call.leave(reason);
  if (!is_plain_gradient(grad, input, grid)) return call.leave("its gradient, or determinism");
  const auto mask = call[6].toBoolList();
  const std::array<bool, 2> wanted{mask[0], mask[1]};
  // Here stock would write outside the gradient at a NaN, and so crash.
  const bool is_unsafe = rank == 2 && options->filter.taps == 2 && options->padding[0].clamps;
  std::optional<ops::ScopedWatch> watch;
  if (!is_unsafe) watch.emplace(farthest(*options));
  auto [grad_input, grad_grid] =
      ops::sample_backward(grad, input, grid, ops::pack(*options), kStockCubic, wanted);
  if (watch && watch->has_tripped) {
    grad_input = grad_grid = Tensor();
    return call.leave(kNotFinite);
  }
  // Callers count on a gradient for the grid, wanted or not.
  call.give({wanted[0] ? grad_input : Tensor(),
             wanted[1] ? grad_grid : grid.new_zeros({}).expand(grid.sizes())});
}

}  // namespace

bool has_other_ties(at::IntArrayRef shape, at::ScalarType type,
                    const ops::ParsedSampling& options) {
  if (c10::elementSize(type) == 2) return true;  // it computes them in half precision
  if (shape.size() != 4 || options.align_corners) return false;
  if (options.padding[0].mirrors) return true;
  // It fuses (x + 1) * length / 2 - 0.5. That moves only the tie between the first two pixels, when
  // the product is exactly halfway between 1 and the next float.
  const int digits =
      type == at::kFloat ? std::numeric_limits<float>::digits : std::numeric_limits<double>::digits;
  const int64_t halfway = (int64_t{2} << digits) + 2;
  return halfway % shape[2] == 0 || halfway % shape[3] == 0;
}

std::optional<ops::ParsedSampling> grid_sampler_options(const Call& call, size_t first) {
  const auto mode = static_cast<uint64_t>(call[first].toInt());
  const auto padding = static_cast<uint64_t>(call[first + 1].toInt());
  if (mode >= ops::kStockFilters.size() || padding >= ops::kStockPaddings.size()) return {};
  ops::ParsedSampling options;
  options.filter = ops::kStockFilters[mode];
  std::ranges::fill(options.padding, ops::kStockPaddings[padding]);
  options.align_corners = call[first + 2].toBool();
  options.planar_gradient = true;
  return options;
}

std::vector<Override> grid_sampler_overrides() {
  std::vector<Override> entries;
  for (const int64_t rank : {2, 3}) {
    const std::string name = c10::str("grid_sampler_", rank, "d");
    entries.push_back({name, [rank](const Call& call) { grid_sampler(call, rank); }});
    entries.push_back(
        {name + "_backward", [rank](const Call& call) { grid_sampler_backward(call, rank); }});
    std::ranges::move(grid_sampler_derivative_overrides(name), std::back_inserter(entries));
  }
  return entries;
}

}  // namespace gridwarp::patch
