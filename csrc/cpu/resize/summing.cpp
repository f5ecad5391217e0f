// The adjoint of nearest for integers, as TensorFlow has it: adds each output to the input it read.
#include "cpu/resize/strategies.h"
#include "cpu/resize/tables.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class Bits>
void sum_integers(const Resizing& r, Runtime& runtime) {
  const ResizePlan<float> plan(r, runtime);
  plan.for_workers(runtime, [&](int64_t, Range lines) {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      Bits* out = static_cast<Bits*>(r.to) + line * plan.to_line;
      memset(out, 0, plan.to_line * sizeof(Bits));
      plan.for_sources(line, [&](int64_t source, float) {
        const Bits* from = static_cast<const Bits*>(r.from) + source * plan.from_line;
        for (int64_t x = 0; x < r.output_size[0]; ++x) {
          Bits* sum = out + plan.tables[0].reads[x].first * r.inner;
          for (int64_t c = 0; c < r.inner; ++c) sum[c] += from[x * r.inner + c];
        }
      });
    }
  });
}

}  // namespace

void resize_by_summing(const Resizing& r, Runtime& runtime) {
  GRIDWARP_PATH("resize: sum integers");
  with_bits(r.dtype, [&]<class Bits>(Bits) { sum_integers<Bits>(r, runtime); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
