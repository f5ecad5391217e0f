// The backward pass and splat: makes a plan, and runs its passes a wave at a time.
#include "cpu/operators.h"
#include "cpu/plan/backward_plan.h"
#include "cpu/plan/probe.h"
#include "cpu/plan/reorder.h"
#include "cpu/sample/backward_passes.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class F>
void run_waves(const Backward& b, const Waves<F>& waves, Copies copies, F* scratch, Spread spread,
               Runtime& runtime) {
  waves.for_each(scratch, runtime, [&](const Wave<F>& wave) {
    const Sampling& s = wave.sampling;
    WaveTensors own{b, wave.channel > 0};
    own.grad_output = starting_at(b.grad_output, wave.item, wave.channel, 0);
    F* unused = wave.scratch;
    if (b.grad_coords.data != nullptr) {
      own.grad_coords = starting_at(b.grad_coords, wave.item, 0, 0);
      own.input = starting_at(b.input, wave.item, wave.channel);
      if (copies.input) {
        own.input = repack(s, own.input, unused, wave.runtime);
        unused += waves.copy_values();
      }
    }
    if (b.grad_input.data == nullptr) return differentiate_pass<F>(s, own, spread, wave.runtime);
    const Image grad_input = starting_at(b.grad_input, wave.item, wave.channel);
    own.grad_input =
        copies.sums ? dense_image(s, unused, kDTypeOf<F>, copies.channels_last_sums) : grad_input;
    scatter_pass<F>(s, own, spread, wave.runtime);
    if (copies.sums) unpack<F>(s, own.grad_input, grad_input, wave.runtime);
  });
}

template <class F>
void backward_in(const Sampling& s, Backward b, Runtime& runtime) {
  if (b.grad_input.data != nullptr && is_for_sparse_scatter(s, b.grad_input)) {
    sparse_scatter(s, b, runtime);
    if (b.grad_coords.data == nullptr) return;
    b.grad_input = {};
  }
  if (b.grad_coords.data != nullptr) b.input = in_fast_order(s, b.input, runtime);
  const Spread spread = estimate_spread(s);
  const auto plan = plan_backward<F>(s, b, spread, runtime);
  const int64_t values = plan.scratch_values();
  F* scratch = values > 0 ? scratch_array<F>(runtime, values) : nullptr;
  if (plan.differentiating) {
    const Backward wanted{b.grad_output, b.input, plan.only_scattering ? Image{} : b.grad_input,
                          b.grad_coords};
    run_waves(wanted, *plan.differentiating, plan.copies, scratch, spread, runtime);
  }
  if (plan.only_scattering) {
    run_waves({b.grad_output, {}, b.grad_input, {}}, *plan.only_scattering, plan.copies, scratch,
              spread, runtime);
  }
}

}  // namespace

void backward(const Sampling& s, const Backward& b, Runtime& runtime) {
  assert(is_valid(s) && is_floating(b.grad_output.dtype));
  assert(b.grad_coords.data != nullptr ? s.filter.taps > 1 : b.grad_input.data != nullptr);
  if (s.antialias) return scatter_antialiased(s, b, runtime);
  if (sums_in_double(b.grad_output.dtype)) return backward_in<double>(s, b, runtime);
  backward_in<float>(s, b, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
