// Coordinate sources: a stored grid, a flow added to the output's own index, or a matrix.
#pragma once

#include "core/layout.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Matrices are held as 4x4 with axes innermost first, and the homogeneous row and column last.
constexpr int kHomogeneous = kMaxRank;
constexpr int kMatrixSide = kMaxRank + 1;
constexpr int kMatrixEntries = kMatrixSide * kMatrixSide;

GRIDWARP_INLINE bool is_matrix(Source source) {
  return source == Source::affine || source == Source::projective;
}

// Coordinates keep their own precision, at least float32. But the positions that a flow or a matrix
// gives on a long axis need more.
inline bool has_double_coordinates(const Coordinates& c) {
  const int64_t longest = larger(larger(c.size[0], c.size[1]), larger(c.size[2], c.longest_input));
  return c.view.dtype == DType::f64 || (c.source != Source::grid && longest > kLongestFloatAxis);
}

// The component, matrix row or matrix column that stands for `axis`.
GRIDWARP_INLINE int component_of(const Coordinates& c, int axis) {
  if (axis == kHomogeneous) return c.rank;
  return c.tensor_order ? c.rank - 1 - axis : axis;
}

GRIDWARP_INLINE bool has_entry(int rank, bool projective, int row, int column) {
  return (row < rank || (row == kHomogeneous && projective)) &&
         (column < rank || column == kHomogeneous);
}

GRIDWARP_INLINE bool has_entry(const Coordinates& c, int row, int column) {
  return has_entry(c.rank, c.source == Source::projective, row, column);
}

GRIDWARP_INLINE int64_t entry_index(const Coordinates& c, const View& matrix, int64_t item, int row,
                                    int column) {
  return index_of(matrix, item, component_of(c, row), component_of(c, column));
}

// The coordinates of output points, to which a matrix is applied.
template <class P>
struct Lattice {
  P centre[kMaxRank], radius[kMaxRank];

  template <class V>
  GRIDWARP_INLINE V at(int axis, V index) const {
    return (index - centre[axis]) / radius[axis];
  }
};

template <class P>
Lattice<P> lattice_of(const Coordinates& c) {
  Lattice<P> lattice{{0, 0, 0}, {1, 1, 1}};
  for (int a = 0; a < c.rank; ++a) {
    if (c.pixel_units || c.size[a] == 1) continue;
    lattice.centre[a] = static_cast<P>(c.size[a] - 1) / 2;
    lattice.radius[a] = static_cast<P>(c.size[a] - (c.align_corners ? 1 : 0)) / 2;
  }
  return lattice;
}

template <int R, class I>
GRIDWARP_INLINE Pack<I, kMaxRank> unravel(const Coordinates& c, I point) {
  Pack<I, kMaxRank> index{};
  GRIDWARP_UNROLL
  for (int a = 0; a < R - 1; ++a) {
    index[a] = point % static_cast<I>(c.size[a]);
    point /= static_cast<I>(c.size[a]);
  }
  index[R - 1] = point;
  return index;
}

template <class P>
struct Matrix {
  P entry[kMatrixSide][kMatrixSide];

  // One row of the product. Only the last step depends on x, so the rest is done once per line.
  template <class V>
  GRIDWARP_INLINE V apply(int row, V x, P y, P z) const {
    return entry[row][0] * x + (entry[row][1] * y + (entry[row][2] * z + entry[row][kHomogeneous]));
  }
};

template <class P>
GRIDWARP_INLINE Matrix<P> read_matrix(const Coordinates& c, int64_t item) {
  Matrix<P> matrix{};
  with_float(c.view.dtype, [&](auto type) GRIDWARP_LAMBDA {
    const auto* data = static_cast<const decltype(type)*>(c.view.data);
    GRIDWARP_UNROLL
    for (int i = 0; i < kMatrixEntries; ++i) {
      const int row = i / kMatrixSide;
      const int column = i % kMatrixSide;
      if (!has_entry(c, row, column)) continue;
      matrix.entry[row][column] = widen<P>(data[entry_index(c, c.view, item, row, column)]);
    }
  });
  return matrix;
}

template <int R, class V, class P>
GRIDWARP_INLINE Pack<V, R> transform(const Matrix<P>& matrix, bool projective, V x, P y, P z) {
  Pack<V, R> position;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) position[a] = matrix.apply(a, x, y, z);
  if (projective) {
    const V depth = matrix.apply(kHomogeneous, x, y, z);
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) position[a] /= depth;
  }
  return position;
}

// The bits of torchvision's grids, at (x, y) of their lattice. A flow is added to that.
template <class V, class P>
GRIDWARP_INLINE Pack<V, 2> torchvision_position(Source source, const Matrix<P>& matrix, V x, P y) {
  if (source == Source::flow) return {x, V{} + y};
  const auto row = [&](int r) GRIDWARP_LAMBDA {
    return matrix.entry[r][0] * x + matrix.entry[r][1] * y + matrix.entry[r][kHomogeneous];
  };
  if (source == Source::affine) return {row(0), row(1)};
  return {row(0) / row(kHomogeneous) - 1, row(1) / row(kHomogeneous) - 1};
}

// From the gradient of a position to that of each row's product.
template <int R, class V, class P>
GRIDWARP_INLINE Pack<V, kMatrixSide> transform_adjoint(const Matrix<P>& matrix, bool projective,
                                                       V x, P y, P z, const Pack<V, R>& grad) {
  Pack<V, kMatrixSide> rows{};
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) rows[a] = grad[a];
  if (projective) {
    const V depth = matrix.apply(kHomogeneous, x, y, z);
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      // A point on the horizon has gradient zero, which must not meet its infinite position.
      const auto moves = grad[a] != 0;
      rows[a] = moves ? grad[a] / depth : V{};
      rows[kHomogeneous] -= moves ? rows[a] * (matrix.apply(a, x, y, z) / depth) : V{};
    }
  }
  return rows;
}

// The homogeneous lattice coordinates of one point.
template <int R, class P, class I>
GRIDWARP_INLINE Pack<P, kMatrixSide> lattice_point(const Coordinates& c, const Lattice<P>& lattice,
                                                   I point) {
  const auto index = unravel<R>(c, point);
  Pack<P, kMatrixSide> at{0, 0, 0, 1};
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) at[a] = lattice.at(a, static_cast<P>(index[a]));
  return at;
}

template <int R, class P, class I>
GRIDWARP_INLINE Pack<P, R> position_of(const Coordinates& c, const Lattice<P>& lattice,
                                       int64_t item, I point) {
  if (is_matrix(c.source)) {
    const auto at = lattice_point<R>(c, lattice, point);
    return transform<R>(read_matrix<P>(c, item), c.source == Source::projective, at[0], at[1],
                        at[2]);
  }
  Pack<P, R> position;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    position[a] =
        read_float<P>(c.view.data, c.view.dtype, index_of(c.view, item, component_of(c, a), point));
  }
  if (c.source == Source::flow) {
    const auto index = unravel<R>(c, point);
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) position[a] += static_cast<P>(index[a]);
  }
  return position;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
