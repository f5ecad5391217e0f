// The coordinates of a point, read or computed. This is position_of() of core/source.h, with the
// work that all points share moved to the host.
#pragma once

#include "core/source.h"
#include "cuda/divider.h"

namespace gridwarp::cuda {

// A grid or flow, or its gradient, with the component of the innermost axis first.
inline View components_in_axis_order(const Coordinates& c, View view) {
  if (!c.tensor_order) return view;
  view = starting_at(view, 0, c.rank - 1, 0);
  view.channel_stride = -view.channel_stride;
  return view;
}

// The same coordinates with the innermost axis first. A matrix also gets dense rows of float, or
// of double if has_double_coordinates(); most have those already, and the others are copied.
View in_axis_order(const Coordinates& c, Runtime& runtime);

// Where an entry of a matrix lies in the result of in_axis_order().
GRIDWARP_INLINE constexpr int dense_entry(int rank, int row, int column) {
  return smaller(row, rank) * (rank + 1) + smaller(column, rank);
}

// A Source as flags, which take fewer instructions to test.
struct Form {
  bool is_flow, is_matrix, is_projective;
};

template <class P, class I>
struct Positions {
  View view;  // from in_axis_order()
  Form form;
  Unraveller<I> output;
  Lattice<P> lattice;
  P inverse_radius[kMaxRank];

  // Homogeneous.
  template <int R>
  GRIDWARP_DEVICE Pack<P, kMatrixSide> lattice_point(I point) const {
    const auto index = output.template indices<R>(point);
    Pack<P, kMatrixSide> at{0, 0, 0, 1};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      // Lattice::at(), with the same bits: one correction by the exact remainder rounds a product
      // with the inverse as a division would.
      const P distance = static_cast<P>(index[a]) - lattice.centre[a];
      const P estimate = distance * inverse_radius[a];
      at[a] =
          std::fma(std::fma(-estimate, lattice.radius[a], distance), inverse_radius[a], estimate);
    }
    return at;
  }

  template <int R>
  GRIDWARP_DEVICE Matrix<P> matrix(I item) const {
    const P* entries = static_cast<const P*>(view.data) + item * view.batch_stride;
    Matrix<P> matrix{};
    GRIDWARP_UNROLL
    for (int i = 0; i < kMatrixEntries; ++i) {
      const int row = i / kMatrixSide;
      const int column = i % kMatrixSide;
      if (!has_entry(R, form.is_projective, row, column)) continue;
      matrix.entry[row][column] = __ldg(entries + dense_entry(R, row, column));
    }
    return matrix;
  }

  template <int R>
  GRIDWARP_DEVICE Pack<P, R> of(I item, I point) const {
    if (form.is_matrix) {
      const auto entries = matrix<R>(item);
      const auto at = lattice_point<R>(point);
      return transform<R>(entries, form.is_projective, at[0], at[1], at[2]);
    }
    Pack<P, R> position;
    with_float(view.dtype, [&]<class S>(S) {
      const S* first = static_cast<const S*>(view.data) + index_of(view, item, 0, point);
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) position[a] = widen<P>(first[a * view.channel_stride]);
    });
    if (form.is_flow) {
      const auto index = output.template indices<R>(point);
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) position[a] += static_cast<P>(index[a]);
    }
    return position;
  }

  // A point's share of its matrix's gradient is the outer product of `rows` and `columns`.
  template <int R, class F>
  GRIDWARP_DEVICE void matrix_adjoint(I item, I point, const Pack<F, R>& grad,
                                      Pack<F, kMatrixSide>& rows,
                                      Pack<F, kMatrixSide>& columns) const {
    const auto at = lattice_point<R>(point);
    Pack<P, R> along;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) along[a] = static_cast<P>(grad[a]);
    const auto by_row =
        form.is_projective ? transform_adjoint<R>(matrix<R>(item), true, at[0], at[1], at[2], along)
                           : transform_adjoint<R>(Matrix<P>{}, false, at[0], at[1], at[2], along);
    GRIDWARP_UNROLL
    for (int i = 0; i < kMatrixSide; ++i) {
      rows[i] = by_row[i];
      columns[i] = at[i];
    }
  }
};

template <class P, class I>
Positions<P, I> positions_of(const Coordinates& c, const View& in_order) {
  const auto output = c.source == Source::grid ? Unraveller<I>() : Unraveller<I>(c.size);
  const auto lattice = lattice_of<P>(c);
  const P* radius = lattice.radius;
  const Form form{c.source == Source::flow, is_matrix(c.source), c.source == Source::projective};
  return {in_order, form, output, lattice, {1 / radius[0], 1 / radius[1], 1 / radius[2]}};
}

}  // namespace gridwarp::cuda
