// The vector loops of blending. Each adds its terms in order, starting from zero, so a result has
// the same bits in every layout.
#pragma once

#include <span>

#include "cpu/resize/table.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Consecutive values of a line.
struct LinePart {
  int64_t first, count;
};

// Lines to be blended, which each have `length` values.
template <class F>
struct Rows {
  // No plain filter has more: Lanczos has 6 by 6.
  static constexpr int kMost = 36;
  const void* line[kMost];
  F weight[kMost];
  int count;
  int64_t length;
  // The lines are two pairs. The first two weights blend each pair, and the next two those sums.
  // That keeps a flat region flat, which four products of weights would not.
  bool nests = false;
};

// Writes the weighted sum of each part of the rows to `to`, one part after the other. With several
// parts, `to` needs room for one more vector. With `adds`, it continues the sums in `to`.
template <class F>
using RowBlender = void (*)(const Rows<F>& rows, std::span<const LinePart> parts, F* to, bool adds);

template <class F>
RowBlender<F> row_blender(DType dtype);

// Resizes a line of pixels that have `width` values each, which is at least a vector. The sums
// start from `before` unless that is null. It must not overlap `to`.
template <class F>
void blend_pixels(const Table<F>& table, const F* from, int64_t width, const F* before, F* to);

// Both steps at once, for pixels of at least kVectorsInRegisters vectors. The rows must hold F.
// Its sums are those of blending the rows first, or else last.
constexpr int kVectorsInRegisters = 4;
template <class F>
void blend_in_registers(const Rows<F>& rows, const Table<F>& table, int64_t width, bool rows_first,
                        F* to);

// Between `count` lines of `length` values and one line with `count` times as many: its value
// i * count + k is value i of line k. `count` is a whole number of vectors. Past the first
// `wanted`, the lines must repeat the one before, and are not written.
template <class F>
void interleave_lines(const F* const* lines, int count, int64_t length, F* to);
template <class F>
void separate_lines(const F* from, int count, int64_t length, F* const* lines, int wanted);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
