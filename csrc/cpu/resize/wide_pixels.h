// Blending for pixels of at least a vector with few terms each, which are summed in registers.
#pragma once

#include "cpu/resize/tables.h"
#include "cpu/simd/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Writes one line of the result, or returns false if it is not of that kind.
template <class S, class F>
bool blend_wide_pixels(const ResizePlan<F>& plan, int64_t line, S* out) {
  using V = Lanes<F>;
  constexpr int kMostLines = 4;
  const Resizing& r = plan.resizing;
  const int64_t inner = r.inner;
  if (inner < kLanes<F> || r.filter.taps > 2) return false;
  const S* sources[kMostLines];
  F weights[kMostLines];
  int64_t lines = 0;
  plan.for_sources(line, [&](int64_t source, F weight) {
    if (lines < kMostLines) {
      sources[lines] = plan.template source_line<S>(source);
      weights[lines] = weight;
    }
    ++lines;
  });
  if (lines > kMostLines) return false;

  GRIDWARP_PATH("resize: wide pixels in registers");
  const ResizeTable<F> table = plan.tables[0];
  for (int64_t x = 0, width = to_size(r)[0]; x < width; ++x, out += inner) {
    const Run run = table.runs[x];
    const auto sum_vectors = [&]<int N>(int64_t c, Constant<N>) GRIDWARP_LAMBDA {
      Pack<V, N> sums{};
      for (int j = 0; j < lines; ++j) {
        for (int k = 0; k < run.count; ++k) {
          const S* pixel = sources[j] + (run.first + k) * inner + c;
          const V weight = broadcast<V>(weights[j] * table.weight(x, k));
          GRIDWARP_UNROLL
          for (int v = 0; v < N; v += 2) prefetch(pixel + v * kLanes<F>, 4 * kStreamAhead);
          GRIDWARP_UNROLL
          for (int v = 0; v < N; ++v)
            sums[v] = mul_add(weight, load<V>(pixel + v * kLanes<F>), sums[v]);
        }
      }
      GRIDWARP_UNROLL
      for (int v = 0; v < N; ++v) {
        if (v % 2 == 0) prefetch(out + c + v * kLanes<F>, 4 * kStreamAhead);
        store(out + c + v * kLanes<F>, sums[v]);
      }
    };
    int64_t c = 0;
    for (; c + 8 * kLanes<F> <= inner; c += 8 * kLanes<F>) sum_vectors(c, Constant<8>{});
    for (; c < inner; c += kLanes<F>) sum_vectors(smaller(c, inner - kLanes<F>), Constant<1>{});
  }
  return true;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
