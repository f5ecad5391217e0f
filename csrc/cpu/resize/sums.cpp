// Weighted sums of rows and of pixels, several vectors at a time.
#include "cpu/resize/sums.h"

#include "core/paths.h"
#include "cpu/simd/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// A store must wait for its cache line, and few can wait at once.
template <int Vectors, class F>
GRIDWARP_INLINE void prefetch_results(const F* to) {
  GRIDWARP_UNROLL
  for (int v = 0; v < Vectors; v += kCacheLine / sizeof(Lanes<F>))
    prefetch(to + v * kLanes<F>, 2 * kStreamAhead);
}

template <class V, int N, class S, class F>
GRIDWARP_INLINE void blend_pairs_at(const Rows<F>& rows, int64_t at, F* to) {
  Pack<V, 4> weights;
  Pack<const S*, 4> lines;
  GRIDWARP_UNROLL
  for (int k = 0; k < 4; ++k) {
    weights[k] = broadcast<V>(rows.weight[k]);
    lines[k] = static_cast<const S*>(rows.line[k]) + at;
  }
  GRIDWARP_UNROLL
  for (int i = 0; i < N * kCountIn<V>; i += kCountIn<V>) {
    const auto pair = [&](int k) GRIDWARP_LAMBDA {
      return mul_add(weights[1], load<V>(lines[k + 1] + i), weights[0] * load<V>(lines[k] + i));
    };
    store(to + i, mul_add(weights[3], pair(2), weights[2] * pair(0)));
  }
}

// N vectors or scalars, from value `at` of each row.
template <class V, int N, class S, class F>
GRIDWARP_INLINE void blend_rows_at(const Rows<F>& rows, int64_t at, F* to, bool adds) {
  if (rows.nests) return blend_pairs_at<V, N, S>(rows, at, to);
  Pack<V, N> sums;
  GRIDWARP_UNROLL
  for (int v = 0; v < N; ++v) sums[v] = adds ? load<V>(to + v * kCountIn<V>) : V{};
  for (int k = 0; k < rows.count; ++k) {
    const S* from = static_cast<const S*>(rows.line[k]) + at;
    const V weight = broadcast<V>(rows.weight[k]);
    GRIDWARP_UNROLL
    for (int v = 0; v < N; ++v) sums[v] = mul_add(weight, load<V>(from + v * kCountIn<V>), sums[v]);
  }
  GRIDWARP_UNROLL
  for (int v = 0; v < N; ++v) store(to + v * kCountIn<V>, sums[v]);
}

// Two rows, for as long as each part fits a vector. Returns the other parts, and advances `to`.
template <class S, class F>
GRIDWARP_INLINE std::span<const LinePart> blend_short_parts(const Rows<F>& rows,
                                                            std::span<const LinePart> parts,
                                                            F*& to) {
  using V = Lanes<F>;
  const Pack<const S*, 2> lines{static_cast<const S*>(rows.line[0]),
                                static_cast<const S*>(rows.line[1])};
  const Pack<V, 2> weights{broadcast<V>(rows.weight[0]), broadcast<V>(rows.weight[1])};
  const int64_t last = rows.length - kLanes<F>;
  auto part = parts.begin();
  for (; part != parts.end() && part->count <= kLanes<F> && part->first <= last; ++part) {
    const V sum = mul_add(weights[0], load<V>(lines[0] + part->first), V{});
    store(to, mul_add(weights[1], load<V>(lines[1] + part->first), sum));
    to += part->count;
  }
  return {part, parts.end()};
}

template <class S, class F>
void blend_rows(const Rows<F>& rows, std::span<const LinePart> parts, F* to, bool adds) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  constexpr int kVectors = 8;
  const bool has_gaps = parts.size() > 1;
  if (has_gaps && rows.count == 2) parts = blend_short_parts<S>(rows, parts, to);
  for (const auto [first, count] : parts) {
    // The last vector may overlap the next part, or else the vector before it.
    const bool may_pass_end = has_gaps && first + count + N <= rows.length;
    int64_t i = 0;
    for (; i + kVectors * N <= count; i += kVectors * N) {
      prefetch_results<kVectors>(to + i);
      blend_rows_at<V, kVectors, S>(rows, first + i, to + i, adds);
    }
    const bool may_step_back = count >= N && !adds;
    for (; i < count && (i + N <= count || may_pass_end || may_step_back); i += N) {
      const int64_t at = may_pass_end ? i : smaller(i, count - N);
      blend_rows_at<V, 1, S>(rows, first + at, to + at, adds);
    }
    for (; i < count; ++i) blend_rows_at<F, 1, S>(rows, first + i, to + i, adds);
    to += count;
  }
}

// N vectors of one pixel.
template <int N, class F>
GRIDWARP_INLINE void blend_pixel(const Terms<F>& terms, const F* from, int64_t width,
                                 const F* before, int64_t at, F* to) {
  using V = Lanes<F>;
  Pack<V, N> sums;
  GRIDWARP_UNROLL
  for (int v = 0; v < N; ++v)
    sums[v] = before != nullptr ? load<V>(before + at + v * kLanes<F>) : V{};
  from += terms.first * width;
  for (int k = 0; k < terms.count; ++k, from += width) {
    const V weight = broadcast<V>(terms.weights[k]);
    GRIDWARP_UNROLL
    for (int v = 0; v < N; ++v) sums[v] = mul_add(weight, load<V>(from + v * kLanes<F>), sums[v]);
  }
  GRIDWARP_UNROLL
  for (int v = 0; v < N; ++v) store(to + at + v * kLanes<F>, sums[v]);
}

// The sum over i of outer[i] times the sum over j of inner[j] times the values at pixel(i, j).
template <class F, class Pixel>
GRIDWARP_INLINE void blend_twice(const F* outer, int outers, const F* inner, int inners,
                                 const Pixel& pixel, F* to) {
  using V = Lanes<F>;
  constexpr int N = kVectorsInRegisters;
  Pack<V, N> totals{};
#pragma GCC unroll 2
  for (int i = 0; i < outers; ++i) {
    Pack<V, N> sums{};
#pragma GCC unroll 2
    for (int j = 0; j < inners; ++j) {
      const F* from = pixel(i, j);
      GRIDWARP_UNROLL
      for (int v = 0; v < N; ++v)
        sums[v] = mul_add(broadcast<V>(inner[j]), load<V>(from + v * kLanes<F>), sums[v]);
    }
    GRIDWARP_UNROLL
    for (int v = 0; v < N; ++v) totals[v] = mul_add(broadcast<V>(outer[i]), sums[v], totals[v]);
  }
  prefetch_results<N>(to);
  GRIDWARP_UNROLL
  for (int v = 0; v < N; ++v) store(to + v * kLanes<F>, totals[v]);
}

template <bool RowsFirst, class F>
void blend_wide_pixels(const Rows<F>& rows, const Table<F>& table, int64_t width, F* to) {
  constexpr int kStep = kVectorsInRegisters * kLanes<F>;
  for (const Terms<F> terms : table) {
    const auto blend = [&](const auto& lines, const F* down, int height, const F* across,
                           int length) GRIDWARP_LAMBDA {
      for (int64_t next = 0; next < width; next += kStep) {
        const int64_t c = smaller(next, width - kStep);
        const auto pixel = [&](int i, int j) GRIDWARP_LAMBDA {
          return static_cast<const F*>(lines[RowsFirst ? j : i]) +
                 (terms.first + (RowsFirst ? i : j)) * width + c;
        };
        RowsFirst ? blend_twice(across, length, down, height, pixel, to + c)
                  : blend_twice(down, height, across, length, pixel, to + c);
      }
    };
    if (rows.count == 2 && terms.count == 2) {
      // Copies can stay in registers.
      const Pack<F, 2> down{rows.weight[0], rows.weight[1]};
      const Pack<F, 2> across{terms.weights[0], terms.weights[1]};
      blend(Pack<const void*, 2>{rows.line[0], rows.line[1]}, down.at, 2, across.at, 2);
    } else {
      blend(rows.line, rows.weight, rows.count, terms.weights, terms.count);
    }
    to += width;
  }
}

}  // namespace

template <class F>
void blend_in_registers(const Rows<F>& rows, const Table<F>& table, int64_t width, bool rows_first,
                        F* to) {
  rows_first ? blend_wide_pixels<true>(rows, table, width, to)
             : blend_wide_pixels<false>(rows, table, width, to);
}

template <class F>
RowBlender<F> row_blender(DType dtype) {
  return with_element(dtype, [&]<class S>(S) -> RowBlender<F> {
    if constexpr (sizeof(SumOf<S>) <= sizeof(F)) return blend_rows<S, F>;
    no_instance("dtype", static_cast<int>(dtype));
  });
}

template <class F>
void blend_pixels(const Table<F>& table, const F* from, int64_t width, const F* before, F* to) {
  constexpr int kStep = kLanes<F>;
  // The last step may overlap the one before it.
  const auto in_steps_of = [&]<int N>(Constant<N>) {
    int64_t at = 0;
    for (const Terms<F>& terms : table) {
      for (int64_t next = 0; next < width; next += N * kStep) {
        const int64_t c = smaller(next, width - N * kStep);
        blend_pixel<N>(terms, from + c, width, before, at + c, to);
      }
      at += width;
    }
  };
  const int64_t vectors = width / kStep;
  const int64_t most = width % (8 * kStep) == 0 || vectors > 32 ? 8 : 4;
  with_constant<1, 2, 3, 4, 8>("vectors", static_cast<int>(smaller(vectors, most)), in_steps_of);
}

template <class F>
void interleave_lines(const F* const* lines, int count, int64_t length, F* to) {
  using V = Lanes<F>;
  if (length < 4) {
    for (int64_t i = 0; i < count * length; ++i) to[i] = lines[i % count][i / count];
    return;
  }
  for (int k = 0; k < count; k += kLanes<F>) {
    // Copies can stay in registers.
    Pack<const F*, kLanes<F>> own;
    GRIDWARP_UNROLL
    for (int j = 0; j < kLanes<F>; ++j) own[j] = lines[k + j];
    for (int64_t next = 0; next < length; next += 4) {
      const int64_t i = smaller(next, length - 4);
      Pack<V, 4> quads;
      GRIDWARP_UNROLL
      for (int j = 0; j < 4; ++j) {
        quads[j] = load_pieces<V, 4 * sizeof(F)>(
            [&](int quad) GRIDWARP_LAMBDA { return own[j + 4 * quad] + i; });
      }
      quads = interleave_quads(quads);
      GRIDWARP_UNROLL
      for (int j = 0; j < 4; ++j) store(to + (i + j) * count + k, quads[j]);
    }
  }
}

template <class F>
void separate_lines(const F* from, int count, int64_t length, F* const* lines, int wanted) {
  using V = Lanes<F>;
  for (int k = 0; k < wanted; k += 4) {
    const auto line = [&](int j) { return lines[smaller(k + j, wanted - 1)]; };
    const Pack<F*, 4> own{line(0), line(1), line(2), line(3)};
    if (length < kLanes<F>) {
      for (int64_t i = 0; i < 4 * length; ++i) own[i % 4][i / 4] = from[i / 4 * count + k + i % 4];
      continue;
    }
    for (int64_t next = 0; next < length; next += kLanes<F>) {
      const int64_t i = smaller(next, length - kLanes<F>);
      Pack<V, 4> values;
      GRIDWARP_UNROLL
      for (int j = 0; j < 4; ++j) {
        values[j] = load_pieces<V, 4 * sizeof(F)>(
            [&](int quad) GRIDWARP_LAMBDA { return from + (i + j + 4 * quad) * count + k; });
      }
      values = deinterleave_quads(values);
      GRIDWARP_UNROLL
      for (int j = 0; j < 4; ++j) store(own[j] + i, values[j]);
    }
  }
}

#define GRIDWARP_INSTANTIATE(F)                                                                    \
  template RowBlender<F> row_blender(DType);                                                       \
  template void blend_pixels(const Table<F>&, const F*, int64_t, const F*, std::add_pointer_t<F>); \
  template void blend_in_registers(const Rows<F>&, const Table<F>&, int64_t, bool,                 \
                                   std::add_pointer_t<F>);                                         \
  template void interleave_lines(const F* const*, int, int64_t, std::add_pointer_t<F>);            \
  template void separate_lines(const F*, int, int64_t, std::add_pointer_t<F> const*, int);
GRIDWARP_INSTANTIATE(float)
GRIDWARP_INSTANTIATE(double)

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
