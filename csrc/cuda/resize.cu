// The forward pass of resize, in one launch: each thread finds the taps of its own output pixel,
// and then runs the samplers' loops.
#include <algorithm>

#include "core/resize.h"
#include "cuda/gather.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

// Positions are computed in P.
template <class P, class I>
struct ResizeJob : GatherJob<I> {
  Unraveller<I> pixels;
  ResizeAxis<P> axes[kMaxRank];
};

template <class P, class I>
ResizeJob<P, I> resize_job(const Resizing& r, const GatherJob<I>& gather) {
  return {gather,
          Unraveller<I>(r.output_size),
          {resize_axis_of<P>(r, 0), resize_axis_of<P>(r, 1), resize_axis_of<P>(r, 2)}};
}

// As in ResizeAxis::weight(), taps that are clamped onto one input count as one.
template <int T, class F, class P, class I>
GRIDWARP_DEVICE AxisStencil<T, F> resize_stencil(const ResizeAxis<P>& axis, I output) {
  using Signed = std::make_signed_t<I>;
  const P p = axis.position(output);
  const P whole = anchor(T, p);
  auto weights = filter_weights<T>(axis.filter.code, p - whole, 0, P{kResizeCubicA});
  const bool copies = axis.filter.taps == 1;
  AxisStencil<T, F> stencil{};
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    const Signed index = static_cast<Signed>(whole) + kFirstTap<T> + k;
    stencil.index[k] = copies ? output : clamp<Signed>(index, 0, axis.input_size - 1);
    if (k > 0 && stencil.index[k] == stencil.index[k - 1]) {
      weights[k] += weights[k - 1];
      stencil.index[k - 1] = -1;
    }
    stencil.weight[k] = copies ? 1 : weights[k];
  }
  return stencil;
}

// Only float64 data has float64 positions.
template <class A>
using BlendJob = ResizeJob<typename A::Sum, typename A::I>;

template <class A, int R, int T>
GRIDWARP_KERNEL_FOR(A, T)
resize_kernel(const __grid_constant__ BlendJob<A> job) {
  using F = typename A::F;
  const auto at = job.places.template own<(A::kWidth > 1)>();
  if (!at.active) return;
  const auto output = job.pixels.template indices<R>(at.point);
  Stencil<A, R, T, false> stencil{};
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) stencil.axes[a] = resize_stencil<T, F>(job.axes[a], output[a]);
  gather<A>(job, at, stencil, Fill<F>{});
}

template <class Bits, class I>
GRIDWARP_KERNEL resize_nearest_kernel(const __grid_constant__ ResizeJob<float, I> job) {
  const auto at = job.places.template own<!std::is_integral_v<Bits>>();
  if (!at.active) return;
  const auto output = job.pixels.template indices<kMaxRank>(at.point);
  I offset = 0;
  GRIDWARP_UNROLL
  for (int a = 0; a < kMaxRank; ++a) {
    const ResizeAxis<float>& axis = job.axes[a];
    offset += axis.clamped(axis.nearest(output[a])) * job.input.stride[a];
  }
  copy_pixel<Bits>(job, at, true, offset, [](I) { return Bits{}; });
}

// The call's shape, in the words of the samplers.
Sampling as_sampling(const Resizing& r) {
  Sampling s{};
  s.coords.rank = r.rank;
  s.coords.points = r.output_size[0] * r.output_size[1] * r.output_size[2];
  std::ranges::copy(r.input_size, s.size);
  // As channels, planes share the work on taps. But a block stays within one chunk of channels,
  // so small planes must be items to fill it.
  const bool planes_are_channels = r.inner == 1 && s.coords.points >= 4 * kBlockThreads;
  s.batch = s.image_batch = planes_are_channels ? 1 : r.outer;
  s.channels = planes_are_channels ? r.outer : r.inner;
  return s;
}

}  // namespace

void resize(const Resizing& r, Runtime& runtime) {
  if (r.adjoint) return resize_adjoint(r, runtime);
  const Sampling s = as_sampling(r);
  const Image input = dense_image(s, const_cast<void*>(r.from), r.dtype, r.inner > 1);
  const View output{r.to, r.dtype, s.channels * s.coords.points, r.inner > 1 ? 1 : s.coords.points,
                    r.inner};
  if (r.filter.taps == 1) {
    return with_copy_job(
        s, input, output, runtime,
        [&]<class Bits, class I>(Bits, auto, const GatherJob<I>& copy, const Mapping& m) {
          launch(resize_nearest_kernel<Bits, I>, resize_job<float>(r, copy), m.blocks(), m.chunks,
                 runtime);
        });
  }
  with_float_access(r.dtype, needs_wide(s, input), has_vectors(s, input), [&]<class A>(A) {
    const Mapping m = map_threads(s, output, {A::kWidth}, runtime);
    const auto job = resize_job<typename A::Sum>(r, gather_job<typename A::I>(s, m, input, output));
    with_rank(r.rank, [&]<int R>(Constant<R>) {
      with_taps<2>(r.filter.taps, [&]<int T>(Constant<T>) {
        launch(resize_kernel<A, R, T>, job, m.blocks(), m.chunks, runtime);
      });
    });
  });
}

}  // namespace gridwarp::cuda
