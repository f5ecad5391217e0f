// The forward pass of every filter but nearest: a thread takes a point and a chunk of channels.
#include "cuda/gather.h"
#include "cuda/locator.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

template <class F>
struct SampleJob : GatherJob<IndexFor<F>> {
  Locator<F> locator;
  Fill<F> fill;
};

template <class A, int R, int T>
GRIDWARP_KERNEL_FOR(A, T)
sample_kernel(const __grid_constant__ SampleJob<typename A::F> job) {
  const auto at = job.places.template own<(A::kWidth > 1)>();
  if (!at.active) return;
  job.locator.template with_stencil<A, R, T>(
      at, [&](const auto& stencil) { gather<A>(job, at, stencil, job.fill); });
}

template <class A>
void launch_sample(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  using F = typename A::F;
  const Mapping m = map_threads(s, output, {A::kWidth}, runtime);
  const SampleJob<F> job{
      gather_job<typename A::I>(s, m, input, output), {s, runtime}, upload_fill<F>(s, runtime)};
  with_instance<A, 2>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
    launch(sample_kernel<A, R, T>, job, m.blocks(), m.chunks, runtime);
  });
}

}  // namespace

void sample(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  if (s.antialias) return sample_antialiased(s, input, output, runtime);
  if (s.votes) return sample_labels(s, input, output, runtime);
  if (s.filter.taps == 1) return sample_nearest(s, input, output, runtime);
  if (input.dtype != output.dtype || (s.as_scipy && sums_in_double(s, input.dtype, output.dtype))) {
    return launch_sample<Access<AnyElement, 1>>(s, input, output, runtime);
  }
  const bool wide = needs_wide(s, input);
  const bool may_use_vectors = !wide && has_vector_samplers(s.coords.rank, s.filter.taps);
  const Image image =
      may_use_vectors && worth_repacking(s, input) ? channels_last_copy(s, input, runtime) : input;
  const auto run = [&]<class A>(A) { launch_sample<A>(s, image, output, runtime); };
  if (is_floating(input.dtype))
    return with_sampler_access(s, input.dtype, wide, may_use_vectors && has_vectors(s, image), run);
  if (!wide && input.dtype == DType::u8) return run(Access<uint8_t, 1>{});
  if (!wide && input.dtype == DType::i16) return run(Access<int16_t, 1>{});
  if (!wide && input.dtype == DType::u16) return run(Access<uint16_t, 1>{});
  run(Access<AnyElement, 1>{});
}

}  // namespace gridwarp::cuda
