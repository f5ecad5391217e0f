// The forward pass of nearest. Locating is most of its code, so all element sizes share a kernel.
#include "cuda/gather.h"
#include "cuda/locator.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

template <class F>
struct NearestJob : GatherJob<IndexFor<F>> {
  Locator<F> locator;
  Fill<uint64_t> fill;
  int access_bytes;
};

template <int R, class F>
GRIDWARP_KERNEL nearest_kernel(const __grid_constant__ NearestJob<F> job) {
  const auto at = job.places.template own<true>();
  if (!at.active) return;
  bool is_inside = false;
  bool fills = false;
  IndexFor<F> offset = 0;
  job.locator.template with_stencil<Access<F, 1>, R, 1>(at, [&](const auto& stencil) {
    is_inside = stencil.is_inside(0);
    fills = stencil.summary.fill_weight != 0;
    offset = stencil.offset(0, job.input);
  });
  const auto copy = [&]<class Bits>(Bits) {
    copy_pixel<Bits>(job, at, is_inside, offset, [&](auto channel) {
      return static_cast<Bits>(fills ? job.fill.of(channel) : 0);
    });
  };
  switch (job.access_bytes) {
    case 1: return copy(uint8_t{});
    case 2: return copy(uint16_t{});
    case 4: return copy(uint32_t{});
    case 8: return copy(uint64_t{});
    default: copy_pixel<uint4>(job, at, is_inside, offset, [](auto) { return uint4{}; });
  }
}

}  // namespace

void sample_nearest(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  const auto as_bits = [&](double value) { return element_bits(input.dtype, value); };
  const auto fill = upload_fill<uint64_t>(s, runtime, as_bits);
  with_copy_job(s, input, output, runtime,
                [&]<class Bits, class F>(Bits, F, const auto& copy, const Mapping& m) {
                  const NearestJob<F> job{copy, {s, runtime}, fill, sizeof(Bits)};
                  with_rank(s.coords.rank, [&]<int R>(Constant<R>) {
                    launch(nearest_kernel<R, F>, job, m.blocks(), m.chunks, runtime);
                  });
                });
}

}  // namespace gridwarp::cuda
