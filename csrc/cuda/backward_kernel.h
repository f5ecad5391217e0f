// The fused backward kernel. No thread leaves early, because warps and blocks sum together.
#pragma once

#include "cuda/access.h"
#include "cuda/fill.h"
#include "cuda/reduce.h"

namespace gridwarp::cuda {

template <class F>
struct BackwardJob {
  Geometry<F> geometry;
  Mapping mapping;
  Backward tensors;  // grad_input holds zeroed sums
  Fill<F> fill;
  F* partials;  // see sum_partials; null when one thread has a point's whole gradient
  bool vector_grad;
};

// In a smooth warp a thread's right tap is its neighbour's left one. Handing that term over
// halves the atomic additions.
struct Handover {
  bool takes, gives;
};

template <int R, class F>
GRIDWARP_DEVICE Handover find_handover(const Stencil<R, 2, F>& stencil, int64_t slice,
                                       bool active) {
  const auto follows = [](int32_t previous, int32_t own) {
    return static_cast<int>(__shfl_up_sync(kWholeWarp, previous, 1) == own);
  };
  const unsigned lane = threadIdx.x % kWarpThreads;
  const int32_t item = active ? static_cast<int32_t>(slice & INT32_MAX) : -1;
  int takes = follows(item, item) & follows(stencil.axes[0].index[1], stencil.axes[0].index[0]);
  GRIDWARP_UNROLL
  for (int i = 2; i < 2 * R; ++i)
    takes &= follows(stencil.axes[i / 2].index[i % 2], stencil.axes[i / 2].index[i % 2]);
  if (lane == 0) takes = 0;
  const int gives = __shfl_down_sync(kWholeWarp, takes, 1);
  return {takes != 0, gives != 0 && lane != kWarpThreads - 1};
}

template <class A, int T>
constexpr bool kHandsOver = A::kWidth == 1 && T == 2;

template <class A, int R, int T>
GRIDWARP_DEVICE void scatter(const Stencil<R, T, typename A::F>& stencil, Handover handover,
                             const Image& image, int64_t plane, const typename A::Values& grad,
                             bool active) {
  auto* sums = static_cast<typename A::Sum*>(image.data) + plane;
  const auto add = [&](int tap, typename A::F weight, const typename A::Values& values) {
    if (!active || !stencil.is_inside(tap)) return;
    A::add(sums + stencil.template offset<typename A::Index>(tap, image), weight, values);
  };
  if constexpr (kHandsOver<A, T>) {
    for_each_tap<R - 1, 1, T>([&](int row) {
      const auto left = stencil.tap_weight(2 * row) * grad[0];
      const auto right = stencil.tap_weight(2 * row + 1) * grad[0];
      const auto handed = __shfl_up_sync(kWholeWarp, right, 1);
      add(2 * row, 1, {handover.takes ? left + handed : left});
      if (!handover.gives) add(2 * row + 1, 1, {right});
    });
  } else {
    for_each_tap<R - 1, 0, T>([&](int tap) { add(tap, stencil.tap_weight(tap), grad); });
  }
}

template <class A, int R, int T, class F>
GRIDWARP_DEVICE void differentiate(const BackwardJob<F>& job, const Stencil<R, T, F>& stencil,
                                   int64_t item, int64_t channel, const typename A::Values& grad,
                                   Pack<F, R>& gradient) {
  const Image& input = job.tensors.input;
  const int64_t plane = index_of(input, item, channel);
  const auto dot = [&](const auto& value_of) {
    F sum = 0;
    GRIDWARP_UNROLL
    for (int i = 0; i < A::kWidth; ++i) sum = mul_add(grad[i], value_of(i), sum);
    return sum;
  };
  stencil.add_gradient(
      [&](int tap) {
        const auto pixel =
            A::read(input, plane, stencil.template offset<typename A::Index>(tap, input));
        return dot([&](int i) { return pixel[i]; });
      },
      job.fill.used ? dot([&](int i) { return job.fill.of(channel + i); }) : F{}, gradient);
}

template <int R, class F, class I>
GRIDWARP_DEVICE void write_gradient(const BackwardJob<F>& job, const Place<I>& at,
                                    Pack<F, R> gradient) {
  const Mapping& m = job.mapping;
  const Coordinates& c = job.geometry.coords;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) gradient[a] *= job.geometry.units[a].scale;
  if (is_matrix(c.source)) {
    const int64_t block = int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
    write_matrix_partial<R>(c, job.geometry.lattice, at.slice, at.point, gradient,
                            job.partials + block * kMatrixEntries);
    return;
  }
  const View& result = job.tensors.grad_coords;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    const F sum = sum_across_lanes(gradient[a], 1 << m.lane_bits);
    if (!at.active || m.lane() != 0) continue;
    if (job.partials != nullptr) {
      job.partials[((blockIdx.y * m.slices + at.slice) * R + a) * m.points + at.point] = sum;
    } else {
      write_float(result.data, result.dtype,
                  index_of(result, at.slice, component_of(c, a), at.point), sum);
    }
  }
}

template <class A, int R, int T>
GRIDWARP_KERNEL backward_kernel(const __grid_constant__ BackwardJob<typename A::F> job) {
  using F = typename A::F;
  const Mapping& m = job.mapping;
  const Backward& b = job.tensors;
  const bool scatters = b.grad_input.data != nullptr;
  const bool differentiates = T > 1 && b.grad_coords.data != nullptr;
  const auto at = m.template place<typename A::Index>();
  const Stencil<R, T, F> stencil(job.geometry, at.slice, at.point);
  Handover handover{};
  if constexpr (kHandsOver<A, T>) {
    if (scatters) handover = find_handover(stencil, at.slice, at.active);
  }

  Pack<F, R> gradient{};
  for (int64_t round = 0; round < m.batch; round += m.slices) {
    const int64_t item = round + at.slice;
    const bool active = at.active && item < m.batch;
    for (int64_t c = at.channel; c < at.channel_end; c += m.channel_step()) {
      typename A::Values grad{};
      if (active)
        grad = A::read_point(b.grad_output, index_of(b.grad_output, item, c, at.point),
                             job.vector_grad);
      if (differentiates && active) differentiate<A>(job, stencil, item, c, grad, gradient);
      if (scatters) {
        scatter<A>(stencil, handover, b.grad_input, index_of(b.grad_input, active ? item : 0, c),
                   grad, active);
      }
    }
  }
  if (!differentiates) return;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) gradient[a] = stencil.summary.still[a] ? 0 : gradient[a];
  write_gradient<R>(job, at, gradient);
}

}  // namespace gridwarp::cuda
