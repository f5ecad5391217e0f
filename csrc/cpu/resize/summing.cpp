// The adjoint of nearest for integers, as TensorFlow has it: adds each output to the input it read.
#include "cpu/resize/lines.h"
#include "cpu/resize/strategies.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class Bits>
void sum_integers(const Resizing& r, Runtime& runtime) {
  const LineSources<float> sources(r, runtime);
  const Table<float> columns(r, 0, runtime);
  const int64_t from_line = r.output_size[0] * r.inner;
  const int64_t to_line = r.input_size[0] * r.inner;
  const int workers = workers_for(runtime, source_lines(r) * from_line + result_lines(r) * to_line);
  parallel_ranges(runtime, workers, result_lines(r), [&](Range lines) {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      Bits* to = static_cast<Bits*>(r.to) + line * to_line;
      memset(to, 0, to_line * sizeof(Bits));
      sources.for_each(sources.at(line), [&](int64_t source, float) {
        const Bits* from = static_cast<const Bits*>(r.from) + source * from_line;
        for (int64_t x = 0; x < r.input_size[0]; ++x) {
          for (int64_t j = columns[x].first; j < columns[x].end(); ++j) {
            for (int64_t c = 0; c < r.inner; ++c) to[x * r.inner + c] += from[j * r.inner + c];
          }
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
