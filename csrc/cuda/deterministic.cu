// A scatter whose result does not depend on the order of threads.
#include "cuda/access.h"
#include "cuda/fixed_sums.h"
#include "cuda/locator.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

template <class F>
struct ScatterJob {
  Places<IndexFor<F>> places;
  Locator<F> locator;
  View values;
  Image image;
  FixedSums sums;  // indexed like the image
};

// The widest stencils in double need more than half of a multiprocessor's registers.
template <class F, int R, int T>
GRIDWARP_KERNEL_FITTING(sizeof(F) * R * T > 128 ? 1 : 2)
fixed_scatter_kernel(const __grid_constant__ ScatterJob<F> job) {
  using I = IndexFor<F>;
  const auto at = job.places.template own<false>();
  if (!at.active) return;
  const auto stencil = job.locator.template stencil<Access<F, 1>, R, T>(at);
  GRIDWARP_NO_UNROLL
  for (I c = at.begin; c < at.end; ++c) {
    const F value = read_float<F>(job.values.data, job.values.dtype,
                                  index_of(job.values, at.slice, c, at.point));
    const int64_t plane = index_of(job.image, at.slice, c);
    stencil.for_sheets(job.image, [&](const Sheet<R, F>& sheet) {
      GRIDWARP_UNROLL
      for (int tap = 0; tap < decltype(stencil)::kSheetTaps; ++tap) {
        if (!stencil.is_inside(tap)) continue;
        add_term(job.sums, plane + (sheet.offset + stencil.offset(tap, job.image)),
                 sheet.weight * stencil.weight(tap) * value);
      }
    });
  }
}

template <class F>
void scatter_in(const Sampling& s, const View& values, const Image& image, Runtime& runtime) {
  const int64_t most_terms =
      s.batch / s.image_batch * s.coords.points * power(s.filter.taps, s.coords.rank);
  const int64_t count = s.image_batch * s.channels * pixel_count(s);
  const Mapping m = map_threads(s, values, {}, runtime);
  const Locator<F> locator(s, runtime);
  sum_in_fixed_point<F>(image.data, image.dtype, count, most_terms, runtime, [&](FixedSums sums) {
    const ScatterJob<F> job{places_of<IndexFor<F>>(m), locator, values, image, sums};
    with_rank_and_taps<1>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
      if constexpr (std::is_same_v<F, double> || is_common_count(T)) {
        launch(fixed_scatter_kernel<F, R, T>, job, m.blocks(), m.chunks, runtime);
      } else {
        no_instance("tap count", T);
      }
    });
  });
}

}  // namespace

void scatter_deterministically(const Sampling& s, const View& values, const Image& image,
                               Runtime& runtime) {
  if (image.dtype == DType::f64 || needs_wide(s, image) || !is_common_count(s.filter.taps))
    return scatter_in<double>(s, values, image, runtime);
  scatter_in<float>(s, values, image, runtime);
}

}  // namespace gridwarp::cuda
