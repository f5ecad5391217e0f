// Nearest: each line of the result is picked from one source line, or repeats the line before it.
#include "cpu/resize/line_table.h"
#include "cpu/resize/strategies.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class Bits>
void copy_line(const ResizePlan<float>& plan, const int32_t* index, const Bits* from, Bits* to) {
  const int64_t inner = plan.resizing.inner;
  const int64_t length = plan.to_line;
  if (index == nullptr) {
    GRIDWARP_PATH("resize: copy whole pixels");
    for (int64_t x = 0; x * inner < length; ++x) {
      memcpy(to + x * inner, from + plan.tables[0].runs[x].first * inner, inner * sizeof(Bits));
    }
    return;
  }
  GRIDWARP_PATH("resize: copy by the line table");
  int64_t i = 0;
  if constexpr (sizeof(Bits) == 4) {
    for (const int64_t from_line = plan.from_line; i + kLanes<Bits> <= length; i += kLanes<Bits>) {
      store_lanes(to + i, pick<Lanes<Bits>>(from, from_line, index + i));
    }
  }
#pragma GCC unroll 4
  for (; i < length; ++i) to[i] = from[index[i]];
}

template <class Bits>
void copy_lines(const Resizing& r, Runtime& runtime) {
  const ResizePlan<float> plan(r, runtime);
  const int32_t* index = line_table_of(plan, runtime).index;
  plan.for_workers(runtime, [&](int64_t, Range lines) {
    int64_t previous = -1;
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      Bits* out = static_cast<Bits*>(r.to) + line * plan.to_line;
      plan.for_sources(line, [&](int64_t source, float) {
        if (source == previous) {
          GRIDWARP_PATH("resize: repeat a line");
          memcpy(out, out - plan.to_line, plan.to_line * sizeof(Bits));
        } else {
          copy_line(plan, index, static_cast<const Bits*>(r.from) + source * plan.from_line, out);
        }
        previous = source;
      });
    }
  });
}

}  // namespace

void resize_by_copying(const Resizing& r, Runtime& runtime) {
  with_bits(r.dtype, [&]<class Bits>(Bits) { copy_lines<Bits>(r, runtime); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
