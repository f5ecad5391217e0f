// The derivatives that stock lacks: forward mode before torch 2.15, forward mode over the backward
// pass, and a second backward pass before 2.12. The values still come from stock's Autograd kernel,
// or from below it, so only the derivative is added.
#include "ops/common/autograd.h"
#include "ops/common/derivatives.h"
#include "python/patch/grid_sampler.h"

namespace gridwarp::patch {
namespace {

using ops::Saved;
using ops::Wanted;

// Ends the call with stock's results for the same tensors without their tangents.
void run_on_primals(const Call& call, size_t tensors) {
  for (size_t i = 0; i < tensors; ++i) call[i] = ops::primal(call.tensor(i));
  call.run_original();
}

void take_tangent(const Tensor& to, const Tensor& from) {
  if (to.defined() && ops::has_tangent(from)) ops::set_tangent(to, ops::tangent_of(from));
}

void forward_with_tangent(const Call& call) {
  const Tensor input = call.tensor(0);
  const Tensor grid = call.tensor(1);
  const auto options = grid_sampler_options(call, 2);
  if (!options || !ops::has_tangent(input, grid)) return call.run_original();
  run_on_primals(call, 2);
  take_tangent(call.tensor(0),
               ops::sample(input, grid, ops::implied_size(), ops::pack(*options), kStockCubic));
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
  const ops::Options options = ops::unpack_options(saved.options);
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
  const std::vector<Tensor> given{call.tensor(0), call.tensor(1), call.tensor(2)};
  const bool has_tangent = ops::has_tangent(given[0], given[1], given[2]);
  const bool lacks_history =
      torch_is_before(12) && ops::needs_history(given[0], given[1], given[2]);
  const auto options = grid_sampler_options(call, 3);
  if (!options || !(has_tangent || lacks_history)) return call.run_original();

  const auto packed = ops::pack(*options);
  const auto mask = call[6].toBoolList();
  const std::array<bool, 2> wanted{mask[0], mask[1]};
  run_on_primals(call, given.size());
  // These take the place of the node with which stock would raise.
  constexpr ops::Formula kFormulas[] = {through_input_gradient, through_grid_gradient};
  constexpr const char* kNames[] = {"GridwarpInputGradientBackward",
                                    "GridwarpGridGradientBackward"};
  for (size_t i = 0; lacks_history && i < 2; ++i) {
    if (!wanted[i]) continue;
    ops::record(call.tensor(i), given, kNames[i], kFormulas[i],
                {given, {}, {packed.begin(), packed.end()}, {}});
  }
  if (!has_tangent) return;
  const auto [grad_input, grad_grid] =
      ops::sample_backward(given[0], given[1], given[2], packed, kStockCubic, wanted);
  take_tangent(call.tensor(0), grad_input);
  take_tangent(call.tensor(1), grad_grid);
}

}  // namespace

std::vector<Override> grid_sampler_derivative_overrides(const std::string& forward_name) {
  std::vector<Override> entries{
      {forward_name + "_backward", backward_with_derivatives, /*is_for_autograd=*/true}};
  if (torch_is_before(15)) {
    entries.push_back({forward_name, forward_with_tangent, /*is_for_autograd=*/true});
  }
  return entries;
}

}  // namespace gridwarp::patch
