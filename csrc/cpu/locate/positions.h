// The coordinates of a tile's points from any source, and the way back for their gradient.
#pragma once

#include "core/source.h"
#include "cpu/tile/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// One row per axis.
template <class P>
struct Positions {
  alignas(64) P axis[kMaxRank][kTileRow];
};

// Calls body(begin, end, index) for each stretch of a span that lies on one line of the output.
template <int R, class Body>
GRIDWARP_INLINE void for_lines(const Coordinates& c, const Span& span, const Body& body) {
  // Runs within an item are whole lines or slices apart. Whole items simply follow each other.
  const int length = span.step == 0 ? span.count : points_per_run(span);
  auto start = unravel<R>(c, span.first);
  const auto advance = [&](auto& index, int axis) GRIDWARP_LAMBDA {
    for (int a = axis; a < R && ++index[a] == c.size[a]; ++a) index[a] = 0;
  };
  for (int begin = 0; begin < span.count; advance(start, span.step == c.size[0] ? 1 : 2)) {
    auto index = start;
    for (const int run_end = begin + length; begin < run_end; advance(index, 1)) {
      const int end = static_cast<int>(smaller<int64_t>(run_end, begin + c.size[0] - index[0]));
      body(begin, end, index);
      begin = end;
      index[0] = 0;
    }
  }
}

template <class P>
void read_positions(const Coordinates& c, const Lattice<P>& lattice, const Span& span,
                    Positions<P>& positions);

// Between the rows of `positions` and the components of a grid or flow.
template <class P>
void read_components(const Coordinates& c, const View& view, const Span& span,
                     Positions<P>& positions);
template <class P>
void write_components(const Coordinates& c, const View& view, const Span& span,
                      Positions<P>& positions);

// The gradient of a matrix, summed over many tiles.
struct MatrixSums {
  double entry[kMatrixSide][kMatrixSide];
};

template <class F>
void add_matrix_gradient(const Coordinates& c, const Span& span, const Positions<F>& grad,
                         MatrixSums& sums);

// Adds the `per_item` consecutive sums of each item, in order.
void write_matrix_gradients(const Coordinates& c, const MatrixSums* sums, int64_t per_item,
                            const View& grad_matrix);

MatrixSums* zeroed_matrix_sums(Runtime& runtime, int64_t count);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
