// Decides which copies the backward pass works on, and whether both gradients share one pass.
#include "cpu/backward_passes.h"
#include "cpu/operators.h"
#include "cpu/plan/repack.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Which tensors are replaced by copies in F, a wave at a time.
struct Copies {
  bool input, sums, channels_last_sums;
};

template <class F>
void run_waves(const Backward& b, const Waves<F>& waves, Copies copies, F* scratch, Spread spread,
               Runtime& runtime) {
  waves.for_each(scratch, runtime, [&](const Wave<F>& wave) {
    const Sampling& s = wave.sampling;
    WaveTensors part{b, wave.channel > 0};
    part.grad_output = starting_at(b.grad_output, wave.item, wave.channel, 0);
    F* unused = wave.scratch;
    if (b.grad_coords.data != nullptr) {
      part.grad_coords = starting_at(b.grad_coords, wave.item, 0, 0);
      part.input = starting_at(b.input, wave.item, wave.channel);
      if (copies.input) {
        part.input = repack(s, part.input, unused, wave.runtime);
        unused += waves.copy_values();
      }
    }
    if (b.grad_input.data == nullptr) return differentiate_only<F>(s, part, spread, wave.runtime);
    const Image grad_input = starting_at(b.grad_input, wave.item, wave.channel);
    part.grad_input =
        copies.sums ? dense_image(s, unused, kDTypeOf<F>, copies.channels_last_sums) : grad_input;
    scatter<F>(s, part, spread, wave.runtime);
    if (copies.sums) unpack<F>(s, part.grad_input, grad_input, wave.runtime);
  });
}

template <class F>
void backward_in(const Sampling& s, const Backward& b, Runtime& runtime) {
  const Spread spread = estimate_spread(s);
  const bool wants_input = b.grad_input.data != nullptr;
  const bool wants_coords = b.grad_coords.data != nullptr;
  const bool repacks_sums = wants_input && worth_repacking<F>(s, b.grad_input, spread, 1.5);
  const Copies copies{wants_coords && worth_repacking<F>(s, b.input, spread, 0.5),
                      repacks_sums || (wants_input && b.grad_input.dtype != kDTypeOf<F>),
                      repacks_sums || b.grad_input.stride[0] != 1};
  // Shared coordinates sum their gradient over the whole batch at once.
  const bool shared_coords = wants_coords && s.coords.batch < s.batch;
  const bool planar = b.grad_output.point_stride <= 1 && (copies.input || repacks_sums);
  const bool can_add_to_coords = !is_matrix(s.coords.source) && b.grad_coords.dtype == kDTypeOf<F>;
  const auto waves_for = [&](int count, bool differentiates) {
    Split split = planar && (can_add_to_coords || !differentiates) ? Split::channels : Split::items;
    if (count == 0 || (differentiates && shared_coords)) split = Split::nothing;
    return Waves<F>(s, runtime, split, count, differentiates);
  };
  const auto allocate = [&](int64_t values) {
    return values > 0 ? scratch_array<F>(runtime, values) : nullptr;
  };

  // Scratch stays within one copy of the input, which two copies of a wave may exceed.
  if (wants_coords && !(wants_input && shared_coords)) {
    const Waves<F> waves = waves_for(int{copies.input} + int{copies.sums}, true);
    if (waves.fits_one_copy()) {
      return run_waves(b, waves, copies, allocate(waves.scratch_values()), spread, runtime);
    }
  }
  const Waves<F> gathers = waves_for(copies.input, true);
  const Waves<F> scatters = waves_for(copies.sums, false);
  F* scratch = allocate(larger(gathers.scratch_values(), scatters.scratch_values()));
  if (wants_coords) {
    const Backward coords_only{b.grad_output, b.input, {}, b.grad_coords};
    run_waves(coords_only, gathers, copies, scratch, spread, runtime);
  }
  run_waves<F>({b.grad_output, {}, b.grad_input, {}}, scatters, copies, scratch, spread, runtime);
}

}  // namespace

void backward(const Sampling& s, const Backward& b, Runtime& runtime) {
  if (sums_in_double(b.grad_output.dtype)) return backward_in<double>(s, b, runtime);
  backward_in<float>(s, b, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
