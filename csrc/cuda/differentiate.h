// The gradient of the coordinates. The whole block must call write_gradient().
#pragma once

#include "cuda/backward_job.h"
#include "cuda/reduce.h"

namespace gridwarp::cuda {

// For each tap of a sheet, the sum over a thread's items and channels of pixel times gradient.
template <class A, class Stencil, class F, class I>
GRIDWARP_DEVICE auto dot_products(const BackwardJob<F>& job, const Place<I>& at,
                                  const Stencil& stencil, I sheet_offset) {
  const auto address_of = stencil.addresses(job.input, sheet_offset);
  Pack<F, Stencil::kSheetTaps> dots{};
  job.template for_items<Stencil::kInterior>(at, [&](I item, Walk grads) {
    const Walk planes = job.input.walk(at, item);
    overlap_steps<Stencil::kOverlap>(at, [&](I step) {
      const auto loaded = job.template load_grad<A>(grads.at(step));
      return
          [&, loaded, taps = A::load_taps(stencil, address_of, planes.at(step), job.input.dtype)] {
            const auto grad = A::values_of(loaded);
            GRIDWARP_UNROLL
            for (int tap = 0; tap < Stencil::kSheetTaps; ++tap) {
              const auto pixel = A::values_of(taps[tap]);
              GRIDWARP_UNROLL
              for (int i = 0; i < A::kWidth; ++i) dots[tap] = mul_add(grad[i], pixel[i], dots[tap]);
            }
          };
    });
  });
  return dots;
}

// The same for the fill.
template <class A, class F, class I>
GRIDWARP_DEVICE F fill_dot_product(const BackwardJob<F>& job, const Place<I>& at) {
  F dot = 0;
  job.template for_items<false>(at, [&](I, Walk grads) {
    GRIDWARP_NO_UNROLL
    for (I step = at.begin; step < at.end; ++step) {
      const auto grad = A::values_of(job.template load_grad<A>(grads.at(step)));
      GRIDWARP_UNROLL
      for (int i = 0; i < A::kWidth; ++i) {
        dot = mul_add(grad[i], job.fill.of(at.channel_of(step) + i), dot);
      }
    }
  });
  return dot;
}

// A thread's share of the gradient of its position, in pixels.
template <class A, class Stencil, class F, class I>
GRIDWARP_DEVICE auto differentiate(const BackwardJob<F>& job, const Place<I>& at,
                                   const Stencil& stencil) {
  constexpr int R = Stencil::kRank;
  constexpr int kInner = Stencil::kSheetRank;
  // The summary is used up first, which frees its registers for the loops.
  Pack<F, R> gradient{};
  unsigned still_axes = 0;
  if constexpr (!Stencil::kInterior) {
    const F fill_dot = job.fill.used ? fill_dot_product<A>(job, at) : 0;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      gradient[a] = add_fill(F{}, stencil.summary.fill_slope[a], fill_dot);
      still_axes |= stencil.summary.still[a] ? 1U << a : 0;
    }
    still_axes = kept(still_axes);
  }
  stencil.for_sheets(job.input, [&](const Sheet<R, F>& sheet) {
    const auto dots = dot_products<A>(job, at, stencil, sheet.offset);
    const auto slopes = blend_slopes<kInner - 1, Stencil::kAxisTaps, F>(
        [&](int a, int k) { return stencil.axes[a].weight[k]; },
        [&](int a, int k) { return stencil.axes[a].slope[k]; },
        // A dropped tap is zero, but its product with a gradient of inf is not.
        [&](int tap) { return stencil.is_inside(tap) ? dots[tap] : F{}; });
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      // The last of the slopes is the sheet's plain sum.
      gradient[a] = mul_add(a < kInner ? sheet.weight : sheet.slope[a], slopes[smaller(a, kInner)],
                            gradient[a]);
    }
  });
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) gradient[a] = (still_axes >> a & 1U) != 0 ? 0 : gradient[a];
  return gradient;
}

template <bool HasLanes, int R, class F, class I>
GRIDWARP_DEVICE void write_gradient(const BackwardJob<F>& job, const Place<I>& at,
                                    Pack<F, R> gradient) {
  const Places<I>& places = job.places;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) gradient[a] *= job.locator.scale(a);
  if (job.locator.form().is_matrix) {
    Pack<F, kMatrixSide> rows;
    Pack<F, kMatrixSide> lattice_point;
    job.locator.with_positions([&](const auto& positions) {
      positions.matrix_adjoint(at.slice, at.point, gradient, rows, lattice_point);
    });
    const int64_t block = int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
    return write_matrix_partial<R>(job.locator.form().is_projective, rows, lattice_point,
                                   job.partials + block * kMatrixEntries);
  }

  if constexpr (HasLanes) {
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) gradient[a] = sum_across_lanes(gradient[a], 1 << places.lane_bits);
    if (places.lane() != 0) return;
  }
  if (!at.active) return;
  if (job.partials != nullptr) {
    F* partial =
        job.partials + (int64_t{blockIdx.y} * places.slices + at.slice) * R * places.points;
    GRIDWARP_UNROLL
    for (int64_t a = 0; a < R; ++a) partial[a * places.points + at.point] = gradient[a];
    return;
  }
  const Points& result = job.grad_coords;
  char* first = result.data + at.slice * result.item_bytes + at.point * result.point_bytes;
  with_float(result.dtype, [&]<class S>(S) {
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      *reinterpret_cast<S*>(first + a * result.channel_bytes) = narrow<S>(gradient[a]);
    }
  });
}

}  // namespace gridwarp::cuda
