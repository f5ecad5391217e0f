// The forward pass of nearest, with one kernel per element size.
#include "cuda/gather.h"
#include "cuda/locator.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

template <class F>
struct NearestJob : GatherJob<IndexFor<F>> {
  Locator<F> locator;
  Fill<uint64_t> fill;
};

template <class Bits, int R, class F>
GRIDWARP_KERNEL nearest_kernel(const __grid_constant__ NearestJob<F> job) {
  constexpr bool kIsVector = !std::is_integral_v<Bits>;
  const auto at = job.places.template own<kIsVector>();
  if (!at.active) return;
  job.locator.template with_stencil<Access<F, 1>, R, 1>(at, [&](const auto& stencil) {
    const auto outside = [&](auto channel) {
      if constexpr (kIsVector) {
        return Bits{};
      } else {
        return static_cast<Bits>(stencil.summary.fill_weight != 0 ? job.fill.of(channel) : 0);
      }
    };
    copy_pixel<Bits>(job, at, stencil.is_inside(0), stencil.offset(0, job.input), outside);
  });
}

}  // namespace

void sample_nearest(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  const auto as_bits = [&](double value) { return element_bits(input.dtype, value); };
  const auto fill = upload_fill<uint64_t>(s, runtime, as_bits);
  with_copy_job(s, input, output, runtime,
                [&]<class Bits, class F>(Bits, F, const auto& copy, const Mapping& m) {
                  const NearestJob<F> job{copy, {s, runtime}, fill};
                  with_rank(s.coords.rank, [&]<int R>(Constant<R>) {
                    launch(nearest_kernel<Bits, R, F>, job, m.blocks(), m.chunks, runtime);
                  });
                });
}

}  // namespace gridwarp::cuda
