// Decides which copies the backward pass works on, and whether both gradients share one pass.
#pragma once

#include <optional>

#include "core/source.h"
#include "cpu/plan/repack.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Which tensors are replaced by copies in F, a wave at a time.
struct Copies {
  bool input;               // repacked channels-last
  bool sums;                // the image's gradient, which is copied out at the end of a wave
  bool channels_last_sums;  // the layout of that copy
};

template <class F>
struct BackwardPlan {
  Copies copies;
  // The pass that gives the coordinates' gradient, and the image's too unless that has its own.
  std::optional<Waves<F>> differentiating;
  std::optional<Waves<F>> only_scattering;

  // The passes follow each other, and use the same memory.
  int64_t scratch_values() const {
    return larger<int64_t>(differentiating ? differentiating->scratch_values() : 0,
                           only_scattering ? only_scattering->scratch_values() : 0);
  }
};

template <class F>
BackwardPlan<F> plan_backward(const Sampling& s, const Backward& b, Spread spread,
                              const Runtime& runtime) {
  const bool wants_input = b.grad_input.data != nullptr;
  const bool wants_coords = b.grad_coords.data != nullptr;
  const bool repacks_sums = wants_input && worth_repacking<F>(s, b.grad_input, spread, 1.5);
  const Copies copies{wants_coords && worth_repacking<F>(s, b.input, spread, 0.5),
                      repacks_sums || (wants_input && b.grad_input.dtype != kDTypeOf<F>),
                      repacks_sums || b.grad_input.stride[0] != 1};

  // Coordinates that the items share sum their gradient over the whole batch at once.
  const bool shared_coords = s.coords.batch < s.batch;
  const bool planar = b.grad_output.point_stride <= 1 && (copies.input || repacks_sums);
  // A later wave of channels adds to the gradient of an earlier one, which must not be rounded.
  const bool can_add_to_coords = !is_matrix(s.coords.source) && b.grad_coords.dtype == kDTypeOf<F>;
  const auto waves = [&](int copy_count, bool differentiates) {
    Split split =
        planar && (can_add_to_coords || !differentiates) ? Split::items_and_channels : Split::items;
    if (copy_count == 0 || (differentiates && shared_coords)) split = Split::nothing;
    return Waves<F>(s, runtime, split, copy_count, differentiates);
  };

  if (!wants_coords) return {copies, {}, waves(copies.sums, false)};
  if (!wants_input) return {copies, waves(copies.input, true), {}};
  // Scratch stays within one copy of the input, which the two copies of a wave may exceed.
  const Waves<F> fused = waves(int{copies.input} + int{copies.sums}, true);
  if (!shared_coords && fused.fits_one_copy()) {
    GRIDWARP_PATH("backward: both gradients in one pass");
    return {copies, fused, {}};
  }
  GRIDWARP_PATH("backward: one pass for each gradient");
  return {copies, waves(copies.input, true), waves(copies.sums, false)};
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
