// A few long lines, such as sound, or lines that shrink so much that few pixels are read. No table
// pays for itself there. The sums are the same as through tables.
#include <algorithm>

#include "cpu/resize/lines.h"
#include "cpu/resize/strategies.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <int T, class F>
void resize_segment(const Resizing& r, const AxisWeights<F> axis, Segment segment, const F* from,
                    F* to) {
  const bool adjoint = r.adjoint;
  const Run outputs = adjoint ? segment.sources : segment.results;
  const Run own = segment.results;
  if (adjoint) std::fill_n(to + own.first, own.count, 0);
  for (int32_t j = outputs.first; j < outputs.end(); ++j) {
    const Run run = axis.inputs_of(T, j);
    F weights[T]{};
    axis.weigh(T, j, run, weights);
    F sum = 0;
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) {
      const int64_t i = int64_t{run.first} + k;
      if (k >= run.count) break;
      if (!adjoint) sum = mul_add(weights[k], from[i], sum);
      if (adjoint && i >= own.first && i < own.end()) to[i] = mul_add(weights[k], from[j], to[i]);
    }
    if (!adjoint) to[j] = sum;
  }
}

template <class F>
void resize_lines(const Resizing& r, Runtime& runtime) {
  GRIDWARP_PATH("resize: few long lines");
  constexpr int64_t kSegmentLength = 8192;
  const AxisWeights<F> axis(r, 0);
  const int64_t segments = ceil_div(to_size(r)[0], kSegmentLength);
  const int workers = workers_for(runtime, r.outer * (r.output_size[0] + to_size(r)[0] / 8));
  parallel_ranges(runtime, workers, r.outer * segments, [&](Range tasks) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const Segment segment = segment_of(axis, r.adjoint, task % segments, kSegmentLength);
      const F* from = static_cast<const F*>(r.from) + task / segments * from_size(r)[0];
      F* to = static_cast<F*>(r.to) + task / segments * to_size(r)[0];
      with_constant<1, 2, 4>("tap count", axis.fixed_taps(), [&]<int T>(Constant<T>) {
        resize_segment<T>(r, axis, segment, from, to);
      });
    }
  });
}

}  // namespace

bool has_few_lines(const Resizing& r) {
  constexpr int64_t kSparse = 32;
  const bool is_little_work = r.outer <= 3 || r.input_size[0] >= kSparse * r.output_size[0];
  return r.rank == 1 && r.inner == 1 && is_little_work && is_plain(r) &&
         (r.dtype == DType::f32 || r.dtype == DType::f64);
}

void resize_few_lines(const Resizing& r, Runtime& runtime) {
  r.dtype == DType::f64 ? resize_lines<double>(r, runtime) : resize_lines<float>(r, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
