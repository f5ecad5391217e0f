// Resize, and its adjoint, as a gather: each line of the result comes from a few source lines.
#include "core/element.h"
#include "cpu/labels/labels.h"
#include "cpu/operators.h"
#include "cpu/resize/strategies.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

void resize(const Resizing& r, Runtime& runtime) {
  assert(is_valid(r) && (r.filter.taps == 1 || is_floating(r.dtype) != r.votes));
  if (r.votes) return resize_labels(r, runtime);
  if (r.filter.taps == 1 && !r.adjoint) return resize_by_copying(r, runtime);
  if (is_floating(r.dtype)) return resize_by_blending(r, runtime);
  resize_by_summing(r, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
