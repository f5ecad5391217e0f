// warp_flow: the primitive _sample with a flow.
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/sampler_schema.h"

namespace gridwarp::ops {
namespace {

template <class... Last>
struct WarpFlowOperator {
  static Tensor call(const Tensor& input, const Tensor& flow, Name mode, Name padding, Flag align,
                     Name indexing, Fill fill, Last... last) {
    return warp_flow(input, flow,
                     {mode, padding, align == true, true, indexing, fill.vec(), last...});
  }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<WithLastOptions<WarpFlowOperator>::call>(
      m, "warp_flow(Tensor input, Tensor flow, " +
             sampler_options(/*has_pixel_coords=*/false, /*has_fill=*/true) + ") -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::warp_flow(const at::Tensor& input, const at::Tensor& flow,
                               const SampleOptions& options) {
  ops::require_kernels(input, "warp_flow");
  return ops::sample_from(Source::flow, input, flow, ops::implied_size(), options);
}
