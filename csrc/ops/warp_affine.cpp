// warp_affine: the primitive _sample with a matrix.
#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/sampler_schema.h"

namespace gridwarp::ops {
namespace {

template <class... Last>
struct WarpAffineOperator {
  static Tensor call(const Tensor& input, const Tensor& theta, at::OptionalSymIntArrayRef size,
                     Name mode, Name padding, Flag align, bool pixels, Name indexing, Fill fill,
                     Last... last) {
    return warp_affine(input, theta, size,
                       {mode, padding, align == true, pixels, indexing, fill.vec(), last...});
  }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<WithLastOptions<WarpAffineOperator, bool>::call>(
      m, "warp_affine(Tensor input, Tensor theta, SymInt[]? size=None, " +
             sampler_options(/*has_pixel_coords=*/true, /*has_fill=*/true) +
             ", bool antialias=False) -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::warp_affine(const at::Tensor& input, const at::Tensor& theta,
                                 at::OptionalSymIntArrayRef size, const SampleOptions& options) {
  ops::require_kernels(input, "warp_affine");
  ops::check_image(input, "input");
  return ops::sample_from(Source::affine, input, theta, size.value_or(input.sym_sizes().slice(2)),
                          options);
}
