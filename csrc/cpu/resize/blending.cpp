// Every filter but nearest, and the adjoints: each thread blends its share of the lines.
#include "cpu/resize/line_blender.h"
#include "cpu/resize/strategies.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

void resize_by_blending(const Resizing& r, Runtime& runtime) {
  with_float(r.dtype, [&]<class S>(S) {
    const Blending<SumOf<S>> job(r, runtime);
    job.plan.for_workers(runtime, [&](int64_t worker, Range lines) {
      LineBlender<S> blender(job, worker);
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        blender.blend(line, static_cast<S*>(r.to) + line * job.plan.to_line);
      }
    });
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
