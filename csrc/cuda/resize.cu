// The forward pass of a plain resize, in one launch: each thread finds the taps of its own output
// pixel, and then runs the samplers' loops.
#include "cuda/operators.h"
#include "cuda/resize.h"

namespace gridwarp::cuda {
namespace {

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
  ResizeStencil<A, R, T> stencil{};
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

}  // namespace

void resize(const Resizing& r, Runtime& runtime) {
  if (r.votes) return resize_labels(r, runtime);
  if (r.adjoint || !is_plain(r) ||
      (r.filter.taps > 1 && (!is_floating(r.dtype) || has_long_axis(r)))) {
    return resize_by_tables(r, runtime);
  }
  const auto [s, input, output] = operands_of(r);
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
      with_constant<2, 4>("tap count", r.filter.taps, [&]<int T>(Constant<T>) {
        launch(resize_kernel<A, R, T>, job, m.blocks(), m.chunks, runtime);
      });
    });
  });
}

}  // namespace gridwarp::cuda
