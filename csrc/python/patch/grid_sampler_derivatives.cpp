// The derivatives that stock lacks: forward mode before torch 2.15, forward mode over the backward
// pass, and a second backward pass before 2.12.
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include "ops/common/autograd.h"
#include "ops/sample/derivatives.h"
#include "python/patch/grid_sampler.h"

namespace gridwarp::patch {
namespace {

using ops::Saved;
using ops::Wanted;

void forward_with_tangent(const Call& call) {
  const bool has_tangent = ops::has_tangent(call.tensor(0), call.tensor(1));
  const auto options = has_tangent ? grid_sampler_options(call, 2) : std::nullopt;
  if (!options) return call.run_original();
  const Tensor input = call.tensor(0);
  const Tensor grid = call.tensor(1);
  // Stock checks the call, and says where the result is NaN. The derivatives are ours.
  call[0] = input.detach();
  call[1] = grid.detach();
  call.run_original();
  const Tensor nans = call.tensor(0).masked_fill(call.tensor(0).isnan().logical_not(), 0);
  call.give(
      {ops::sample(input, grid, ops::implied_size(), ops::pack(*options), kStockCubic) + nans});
}

// Both formulas have the backward pass's grad, input and grid, and give the gradients of those.
std::vector<Tensor> through_input_gradient(const Tensor& change, const Saved& saved,
                                           const Wanted& wanted) {
  const Tensor& grid = saved.tensors[2];
  std::vector<Tensor> grads(3);
  if (wanted[0]) {
    grads[0] = ops::sample(change, grid, ops::implied_size(), saved.options, kStockCubic);
  }
  if (wanted[2]) {
    grads[2] = std::get<1>(ops::sample_backward(saved.tensors[0], change, grid, saved.options,
                                                kStockCubic, {false, true}));
  }
  return grads;
}

std::vector<Tensor> through_grid_gradient(const Tensor& change, const Saved& saved,
                                          const Wanted& wanted) {
  const Tensor& input = saved.tensors[1];
  const Tensor& grid = saved.tensors[2];
  const ops::ParsedSampling options = ops::unpack_sampling(saved.options);
  const int64_t rank = input.dim() - 2;
  std::vector<Tensor> grads(3);
  for (int64_t k = 0; options.filter.taps > 1 && k < rank; ++k) {
    const auto slope = ops::along(options, k, rank);
    const Tensor part = change.select(-1, k).unsqueeze(1);
    if (wanted[0]) {
      grads[0] = ops::plus(
          grads[0], ops::sample(input, grid, ops::implied_size(), slope, kStockCubic) * part);
    }
    const auto [of_input, of_grid] = ops::sample_backward(
        saved.tensors[0] * part, input, grid, slope, kStockCubic, {wanted[1], wanted[2]});
    if (wanted[1]) grads[1] = ops::plus(grads[1], of_input);
    if (wanted[2]) grads[2] = ops::plus(grads[2], of_grid);
  }
  return grads;
}

void backward_with_derivatives(const Call& call) {
  const bool has_tangent = ops::has_tangent(call.tensor(0), call.tensor(1), call.tensor(2));
  const bool lacks_history =
      torch_is_before(12) && ops::needs_history(call.tensor(0), call.tensor(1), call.tensor(2));
  const auto options = has_tangent || lacks_history ? grid_sampler_options(call, 3) : std::nullopt;
  if (!options) return call.run_original();

  const std::vector<Tensor> given{call.tensor(0), call.tensor(1), call.tensor(2)};
  const auto packed = ops::pack(*options);
  const auto mask = call[6].toBoolList();
  if (has_tangent) {
    const auto [grad_input, grad_grid] =
        ops::sample_backward(given[0], given[1], given[2], packed, kStockCubic, {mask[0], true});
    return call.give({mask[0] ? grad_input : Tensor(), grad_grid});
  }
  // The values are stock's. Our nodes take the place of the one with which it would raise.
  call.run_original();
  const Saved saved{given, {}, {packed.begin(), packed.end()}, {}};
  if (mask[0]) {
    ops::record(call.tensor(0), given, "GridwarpInputGradientBackward", through_input_gradient,
                saved);
  }
  ops::record(call.tensor(1), given, "GridwarpGridGradientBackward", through_grid_gradient, saved);
}

// The vmap rule of torch 2.11 fails without an input's gradient, as in jacrev for the grid alone.
void backward_for_old_vmap(const Call& call) {
  const Tensor input = call.tensor(1);
  backward_with_derivatives(call);
  if (call.tensor(0).defined() || c10::impl::dispatch_mode_enabled()) return;
  call[0] = input.new_zeros({}).expand(input.sizes());
}

}  // namespace

std::vector<Override> grid_sampler_derivative_overrides(const std::string& forward_name) {
  std::vector<Override> entries{
      {forward_name + "_backward",
       torch_is_before(12) ? backward_for_old_vmap : backward_with_derivatives,
       /*is_for_autograd=*/true}};
  if (torch_is_before(15)) {
    entries.push_back({forward_name, forward_with_tangent, /*is_for_autograd=*/true});
  }
  for (Override& entry : entries) entry.only_adds_derivatives = true;
  return entries;
}

}  // namespace gridwarp::patch
