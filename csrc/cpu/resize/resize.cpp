// Resize, and its adjoint, as a gather: each line of the result comes from a few source lines.
#include "core/resize.h"

#include "core/paths.h"
#include "cpu/operators.h"
#include "cpu/resize/strategies.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Where only an outer axis changes and the lines are short, as in a column, that axis makes better
// lines.
Resizing with_long_lines(const Resizing& r) {
  constexpr int64_t kShortLine = 64;
  if (resized_axes(r) != 1 || !copies_axis(r, 0) || r.input_size[0] * r.inner >= kShortLine)
    return r;
  GRIDWARP_PATH("resize: lines along an outer axis");
  return along_axis(r, copies_axis(r, 1) ? 2 : 1, r.input_size);
}

}  // namespace

void resize(const Resizing& given, Runtime& runtime) {
  assert(is_valid(given) && !(given.votes && is_floating(given.dtype)));
  if (given.votes) return resize_labels(given, runtime);
  const Resizing r = with_long_lines(given);
  if (r.filter.taps == 1 && !r.adjoint) return resize_by_copying(r, runtime);
  if ((r.filter.taps == 1 && !is_floating(r.dtype)) || is_faster_directly(r))
    return resize_directly(r, runtime);
  // Only for what was a line from the start, so that no layout changes the order of a sum.
  if (has_long_means(given)) return resize_long_means(given, runtime);
  resize_by_blending(r, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
