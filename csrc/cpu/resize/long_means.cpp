// `area` along lines that shrink a lot. All weights of an output are equal, so it needs no table.
#include <algorithm>

#include "cpu/resize/lines.h"
#include "cpu/resize/strategies.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

float mean_of(const float* line, Run run) {
  using V = Lanes<double>;
  const float* from = line + run.first;
  Pack<V, 2> sums{};
  int32_t i = 0;
  for (; i <= run.count - 2 * kWidth<V>; i += 2 * kWidth<V>) {
    sums = {sums[0] + load<V>(from + i), sums[1] + load<V>(from + i + kWidth<V>)};
  }
  double sum = sum_lanes(sums[0] + sums[1]);
  for (; i < run.count; ++i) sum += from[i];
  return static_cast<float>(sum / run.count);
}

// An input that two outputs share belongs to the later one.
void spread_mean(const AxisWeights<double>& axis, const float* from, int64_t j, float* line) {
  using V = Lanes<float>;
  const Run run = axis.inputs_of(0, j);
  const double share = double{from[j]} / run.count;
  const int64_t end = (j + 1) * axis.input_size() / axis.output_size();
  for (int64_t i = run.first; i < end; i += kWidth<V>) {
    store(line + smaller(i, end - kWidth<V>), broadcast<V>(static_cast<float>(share)));
  }
  if (j == 0) return;
  if (const Run before = axis.inputs_of(0, j - 1); before.end() > run.first) {
    line[run.first] = static_cast<float>(double{from[j - 1]} / before.count + share);
  }
}

}  // namespace

bool has_long_means(const Resizing& r) {
  constexpr int64_t kLeastWindow = 40;
  return r.filter.code == filter_named("area").code && r.rank == 1 && r.inner == 1 &&
         r.dtype == DType::f32 && r.input_size[0] >= kLeastWindow * r.output_size[0];
}

void resize_long_means(const Resizing& r, Runtime& runtime) {
  GRIDWARP_PATH("resize: long means");
  const AxisWeights<double> axis(r, 0);
  const int workers = workers_for(runtime, r.outer * r.input_size[0] / 8);
  parallel_ranges(runtime, workers, r.outer * r.output_size[0], [&](Range outputs) {
    for (int64_t output = outputs.begin; output < outputs.end; ++output) {
      const auto [line, j] = std::div(output, r.output_size[0]);
      const float* from = static_cast<const float*>(r.from) + line * from_size(r)[0];
      float* to = static_cast<float*>(r.to) + line * to_size(r)[0];
      if (r.adjoint) {
        spread_mean(axis, from, j, to);
      } else {
        to[j] = mean_of(from, axis.inputs_of(0, j));
      }
    }
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
