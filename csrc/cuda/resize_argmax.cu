// The best channel of a resized image: a thread blends all channels of one pixel as resize does,
// and keeps only the best.
#include "cuda/operators.h"
#include "cuda/resize.h"

namespace gridwarp::cuda {
namespace {

// Positions have the precision that they have in resize.
template <class A, int T>
using PositionOf = std::conditional_t<T == 1, float, typename A::Sum>;

template <class A, int R, int T>
GRIDWARP_KERNEL_FOR(A, T)
argmax_kernel(const __grid_constant__ ResizeJob<PositionOf<A, T>, typename A::I> job) {
  using F = typename A::F;
  using I = typename A::I;
  const auto at = job.places.template own<false>();
  if (!at.active) return;
  const auto output = job.pixels.template indices<R>(at.point);
  ResizeStencil<A, R, T> stencil{};
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    if constexpr (T == 1) {
      stencil.axes[a].index[0] = job.axes[a].clamped(job.axes[a].nearest(output[a]));
      stencil.axes[a].weight[0] = 1;
    } else {
      stencil.axes[a] = resize_stencil<T, F>(job.axes[a], output[a]);
    }
  }
  F best = -HUGE_VALF;
  I chosen = at.end;
  const Walk planes = job.input.walk(at, at.slice);
  blend_channels<A>(job.input, planes, at, stencil, [&](I channel, typename A::Values sums) {
    const F value = A::as_stored(sums[0], job.input.dtype);
    if (!beats(value, best) && (channel > chosen || beats(best, value))) return;
    best = value;
    chosen = channel;
  });
  *reinterpret_cast<int64_t*>(job.output.walk(at, at.slice).first) = chosen;
}

}  // namespace

void resize_argmax(const Resizing& r, const Image& input, int64_t channels, Runtime& runtime) {
  const Sampling s = as_sampling(r, channels);
  const View output{r.to, DType::i64, s.coords.points, 0, 1};
  const Mapping m = map_threads(s, output, {.all_channels = true}, runtime);
  with_float(r.dtype, [&]<class S>(S) {
    const auto run = [&]<class A>(A) {
      const auto gather = gather_job<typename A::I>(s, m, input, output);
      // A line is an image of one row.
      with_constant<2, 3>("rank", larger(r.rank, 2), [&]<int R>(Constant<R>) {
        with_constant<1, 2, 4>("tap count", r.filter.taps, [&]<int T>(Constant<T>) {
          launch(argmax_kernel<A, R, T>, resize_job<PositionOf<A, T>>(r, gather), m.blocks(), 1,
                 runtime);
        });
      });
    };
    const bool needs_any = !std::is_same_v<S, double> && needs_wide(s, input);
    needs_any ? run(Access<AnyElement, 1>{}) : run(Access<S, 1>{});
  });
}

}  // namespace gridwarp::cuda
