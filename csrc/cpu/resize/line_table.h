// The innermost axis's table, spelled out for every element so that narrow pixels vectorise too.
#pragma once

#include "cpu/resize/tables.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class F>
struct LineTable {
  int32_t* index;  // [depth][length]; null where such a table does not pay
  F* weight;       // the same; NaN where an element has fewer terms
  int64_t length;
  int depth;
};

// Beyond this many terms per element, or channels, a table per element no longer pays.
constexpr int kMaxTableDepth = 16;

template <class F>
LineTable<F> line_table_of(const ResizePlan<F>& plan, Runtime& runtime) {
  const int64_t inner = plan.resizing.inner;
  const ResizeTable<F>& table = plan.tables[0];
  int depth = 0;
  for (int64_t x = 0; x < plan.to_line / inner; ++x) depth = larger(depth, table.runs[x].count);
  if (inner >= kLanes<F> || depth > kMaxTableDepth || plan.from_line > INT32_MAX) return {};

  const int64_t length = ceil_div(plan.to_line, kLanes<F>) * kLanes<F>;
  const LineTable<F> line{scratch_array<int32_t>(runtime, depth * length),
                          scratch_array<F>(runtime, depth * length), length, depth};
  for (int64_t i = 0, x = 0, c = 0; i < length; ++i) {
    const Run run = table.runs[x];
    // Unused terms point at a neighbour, so that a vector's reads stay close together.
    const int64_t last =
        smaller<int64_t>(run.first + larger(run.count, 1), plan.from_line / inner) - 1;
    for (int k = 0; k < depth; ++k) {
      line.index[k * length + i] =
          static_cast<int32_t>(smaller<int64_t>(run.first + k, last) * inner + c);
      line.weight[k * length + i] = k < run.count ? table.weight(x, k) : static_cast<F>(NAN);
    }
    if (i + 1 < plan.to_line && ++c == inner) {
      c = 0;
      ++x;
    }
  }
  return line;
}

// Reads a vector of elements at nearly ascending indices from a line of `length`.
template <class V, class T>
GRIDWARP_INLINE V pick(const T* line, [[maybe_unused]] int64_t length, const int32_t* index) {
#ifdef __AVX2__
  if constexpr (sizeof(T) == 4) {
    // When the indices lie close together, two loads and a permute replace eight loads.
    using Indices = Vec<uint32_t, 8>;
    const Indices relative = load_bytes<Indices>(index) - static_cast<uint32_t>(index[0]);
    if (index[0] + int64_t{16} <= length && mask_bits(relative > 15U) == 0) {
      GRIDWARP_PATH("avx2 resize: permute neighbours");
      const auto from = [&](int offset) GRIDWARP_LAMBDA {
        return _mm256_permutevar8x32_ps(load_bytes<__m256>(line + index[0] + offset),
                                        bit_cast<__m256i>(relative));
      };
      if (mask_bits(relative > 7U) == 0) return bit_cast<V>(from(0));
      return bit_cast<V>(_mm256_blendv_ps(from(0), from(8), bit_cast<__m256>(relative << 28U)));
    }
  }
#endif
  GRIDWARP_PATH("resize: pick one by one");
  return load_pieces<V, sizeof(T)>([&](int i) GRIDWARP_LAMBDA { return line + index[i]; });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
