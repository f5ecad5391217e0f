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
