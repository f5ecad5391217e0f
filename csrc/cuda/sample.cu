// The forward pass of every filter but nearest: a thread takes a point and a chunk of channels.
#include "cuda/access.h"
#include "cuda/fill.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

template <class F>
struct SampleJob {
  Geometry<F> geometry;
  Mapping mapping;
  Image input;
  View output;
  Fill<F> fill;
  bool vector_output;
};

template <class A, int R, int T>
GRIDWARP_KERNEL sample_kernel(const __grid_constant__ SampleJob<typename A::F> job) {
  using Index = typename A::Index;
  constexpr int N = A::kWidth;
  const auto at = job.mapping.template place<Index>();
  if (!at.active) return;
  const Stencil<R, T, typename A::F> stencil(job.geometry, at.slice, at.point);
  for (int64_t c = at.channel; c < at.channel_end; c += job.mapping.channel_step()) {
    const int64_t plane = index_of(job.input, at.slice, c);
    auto sums = stencil.template gather<N>([&](int tap) {
      return A::read(job.input, plane, stencil.template offset<Index>(tap, job.input));
    });
    if (job.fill.used) {
      GRIDWARP_UNROLL
      for (int i = 0; i < N; ++i)
        sums[i] = add_fill(sums[i], stencil.summary.fill_weight, job.fill.of(c + i));
    }
    A::write_point(job.output, index_of(job.output, at.slice, c, at.point), job.vector_output,
                   sums);
  }
}

template <class A>
void launch_sample(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  using F = typename A::F;
  const SampleJob<F> job{geometry_of<F>(s),
                         map_threads(s, output, {A::kWidth}, runtime),
                         input,
                         output,
                         upload_fill<F>(s, runtime),
                         has_vectors(s, output)};
  with_rank_and_taps<2>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
    launch(sample_kernel<A, R, T>, job, job.mapping.blocks(), job.mapping.chunks, runtime);
  });
}

}  // namespace

void sample(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  if (s.filter.taps == 1) return sample_nearest(s, input, output, runtime);
  const bool wide = needs_wide(s, input);
  const Image image =
      !wide && worth_repacking(s, input) ? channels_last_copy(s, input, runtime) : input;
  const auto run = [&]<class A>(A) { launch_sample<A>(s, image, output, runtime); };
  if (is_floating(input.dtype))
    return with_float_access(input.dtype, wide, has_vectors(s, image), run);
  if (!wide && input.dtype == DType::u8) return run(Access<uint8_t, 1>{});
  if (!wide && input.dtype == DType::i16) return run(Access<int16_t, 1>{});
  if (!wide && input.dtype == DType::u16) return run(Access<uint16_t, 1>{});
  run(Access<AnyElement, 1>{});
}

}  // namespace gridwarp::cuda
