// The gradient of the image, by atomic additions.
#pragma once

#include "cuda/backward_job.h"

namespace gridwarp::cuda {

template <class A, class Stencil, class F, class I>
GRIDWARP_DEVICE void scatter_every_tap(const BackwardJob<F>& job, const Place<I>& at,
                                       const Stencil& stencil) {
  stencil.for_sheets(job.grad_input, [&](const auto& sheet) {
    const auto address_of = stencil.addresses(job.grad_input, sheet.offset);
    job.template for_items<Stencil::kInterior>(at, [&](I item, Walk grads) {
      const Walk planes = job.grad_input.walk(at, item);
      GRIDWARP_NO_UNROLL
      for (I step = at.begin; step < at.end; ++step) {
        const auto grad = A::values_of(job.template load_grad<A>(grads.at(step)));
        char* plane = planes.at(step);
        GRIDWARP_UNROLL
        for (int tap = 0; tap < Stencil::kSheetTaps; ++tap) {
          if (!stencil.is_inside(tap)) continue;
          A::add(address_of(plane, tap), job.grad_input.dtype, sheet.weight * stencil.weight(tap),
                 grad);
        }
      }
    });
  });
}

// In a smooth warp, a thread's left taps are the right taps of the lane before it. It then adds
// that lane's terms with its own, which halves the atomic additions. The stencil must be linear and
// interior, so that points whose first rows meet like that meet in all rows.
template <class A, class Stencil, class F, class I>
GRIDWARP_DEVICE void scatter_in_pairs(const BackwardJob<F>& job, const Place<I>& at,
                                      const Stencil& stencil) {
  constexpr int kRows = Stencil::kSheetTaps / 2;
  const auto address_of = stencil.addresses(job.grad_input, 0);
  // The first lane compares with its own right tap, so it never takes, and so the last never gives.
  // The point before an item's first is in another plane.
  const I previous = __shfl_up_sync(kWholeWarp, stencil.offset(1, job.grad_input), 1);
  const bool takes = (previous == stencil.offset(0, job.grad_input)) & (at.point > 0);
  const bool gives = __shfl_sync(kWholeWarp, static_cast<int>(takes), threadIdx.x + 1) != 0;
  Pack<F, kRows> taken_weights;
  GRIDWARP_UNROLL
  for (int row = 0; row < kRows; ++row) {
    taken_weights[row] = __shfl_up_sync(kWholeWarp, stencil.weight(2 * row + 1), 1);
  }

  job.template for_items<Stencil::kInterior>(at, [&](I item, Walk grads) {
    const Walk planes = job.grad_input.walk(at, item);
    const Walk taken_grads{kept(grads.first - (takes ? job.grad_output.point_bytes : 0)),
                           grads.step_bytes};
    overlap_steps<4>(at, [&](I step) {
      const auto own = job.template load_grad<A>(grads.at(step));
      const auto taken = job.template load_grad<A>(taken_grads.at(step));
      return [&, step, own, taken] {
        const F grad = A::values_of(own)[0];
        char* plane = planes.at(step);
        GRIDWARP_UNROLL
        for (int row = 0; row < kRows; ++row) {
          F left = stencil.weight(2 * row) * grad;
          if (takes) left = mul_add(taken_weights[row], A::values_of(taken)[0], left);
          A::add(address_of(plane, 2 * row), job.grad_input.dtype, 1, {left});
        }
        if (gives) return;
        GRIDWARP_UNROLL
        for (int right = 1; right < 2 * kRows; right += 2) {
          A::add(address_of(plane, right), job.grad_input.dtype, stencil.weight(right), {grad});
        }
      };
    });
  });
}

template <class A, class Stencil, class F, class I>
GRIDWARP_DEVICE void scatter(const BackwardJob<F>& job, const Place<I>& at,
                             const Stencil& stencil) {
  if constexpr (Stencil::kInterior && Stencil::kAxisTaps == 2 && A::kWidth == 1) {
    scatter_in_pairs<A>(job, at, stencil);
  } else {
    scatter_every_tap<A>(job, at, stencil);
  }
}

}  // namespace gridwarp::cuda
