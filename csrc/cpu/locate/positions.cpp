// Reads or computes coordinates a line of the output at a time, so that vectors run along x.
#include "cpu/locate/positions.h"

#include <cassert>

#include "core/paths.h"
#include "cpu/simd/memory.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class P>
Block<P> component_block(const Coordinates& c, Positions<P>& positions) {
  return {&positions.axis[0][0] + component_of(c, 0) * kTileRow,
          c.tensor_order ? -kTileRow : kTileRow, 1};
}

template <int R, class P>
void add_own_index(const Coordinates& c, const Span& span, Positions<P>& positions) {
  using V = Lanes<P>;
  GRIDWARP_PATH("positions: flow");
  for_lines<R>(c, span, [&](int begin, int end, const auto& index) GRIDWARP_LAMBDA {
    Pack<V, kMaxRank> at{lane_numbers<V>() + static_cast<P>(index[0]), broadcast<V>(index[1]),
                         broadcast<V>(index[2])};
    for (int i = begin; i < end; i += kLanes<P>, at[0] += kLanes<P>) {
      const auto on_line = lane_numbers<V>() < static_cast<P>(end - i);
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) {
        store(positions.axis[a] + i, load<V>(positions.axis[a] + i) + zero_unless(on_line, at[a]));
      }
    }
  });
}

// Calls body(i, end, x, y, z) with the lattice coordinates of each vector of points. A vector may
// run past the `end` of its line.
template <int R, class P, class Body>
GRIDWARP_INLINE void for_lattice(const Coordinates& c, const Lattice<P> lattice, const Span& span,
                                 const Body& body) {
  using V = Lanes<P>;
  const bool counts_pixels = c.pixel_units;  // which saves a division
  for_lines<R>(c, span, [&](int begin, int end, const auto& index) GRIDWARP_LAMBDA {
    V x = lane_numbers<V>() + static_cast<P>(index[0]);
    const P y = lattice.at(1, static_cast<P>(index[1]));
    const P z = lattice.at(2, static_cast<P>(index[2]));
    for (int i = begin; i < end; i += kLanes<P>, x += kLanes<P>)
      body(i, end, counts_pixels ? x : lattice.at(0, x), y, z);
  });
}

template <int R, class P>
void apply_matrix(const Coordinates& c, const Lattice<P>& lattice, const Span& span,
                  Positions<P>& positions) {
  GRIDWARP_PATH("positions: matrix");
  assert(span.runs == 1 || span.step != 0);
  const Matrix<P> matrix = read_matrix<P>(c, span.item);
  const bool projective = c.source == Source::projective;
  for_lattice<R>(c, lattice, span, [&](int i, int, Lanes<P> x, P y, P z) GRIDWARP_LAMBDA {
    const auto position = transform<R>(matrix, projective, x, y, z);
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) store(positions.axis[a] + i, position[a]);
  });
}

template <class P>
void place_as_torchvision(const Coordinates& c, const Span& span, Positions<P>& positions) {
  using V = Lanes<P>;
  static_assert(kLanes<P> <= kLatticeOverrun);
  GRIDWARP_PATH("positions: torchvision's");
  const Source source = c.source;
  const auto matrix = is_matrix(source) ? read_matrix<P>(c, span.item) : Matrix<P>{};
  for_lines<2>(c, span, [&](int begin, int end, const auto& index) GRIDWARP_LAMBDA {
    const P* xs = static_cast<const P*>(c.lattice[0]) + index[0];
    const P y = static_cast<const P*>(c.lattice[1])[index[1]];
    for (int i = begin; i < end; i += kLanes<P>, xs += kLanes<P>) {
      const auto position = torchvision_position(source, matrix, load<V>(xs), y);
      GRIDWARP_UNROLL
      for (int a = 0; a < 2; ++a) {
        P* to = positions.axis[a] + i;
        store(to, is_matrix(source)
                      ? position[a]
                      : load<V>(to) +
                            zero_unless(lane_numbers<V>() < static_cast<P>(end - i), position[a]));
      }
    }
  });
}

template <int R, class F>
void sum_matrix_gradient(const Coordinates& c, const Span& span, const Positions<F>& grad,
                         MatrixSums& sums) {
  using V = Lanes<F>;
  assert(span.runs == 1 || span.step != 0);
  const Matrix<F> matrix = read_matrix<F>(c, span.item);
  const bool projective = c.source == Source::projective;
  V total[kMatrixSide][kMatrixSide] = {};
  for_lattice<R>(c, lattice_of<F>(c), span, [&](int i, int end, V x, F y, F z) GRIDWARP_LAMBDA {
    const auto on_line = lane_numbers<V>() < static_cast<F>(end - i);
    Pack<V, R> along;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) along[a] = zero_unless(on_line, load<V>(grad.axis[a] + i));
    const auto rows = transform_adjoint<R>(matrix, projective, x, y, z, along);
    const Pack<V, kMaxRank> at{x, broadcast<V>(y), broadcast<V>(z)};
    GRIDWARP_UNROLL
    for (int row = 0; row < kMatrixSide; ++row) {
      if (row >= R && (row != kHomogeneous || !projective)) continue;
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) total[row][a] = mul_add(rows[row], at[a], total[row][a]);
      total[row][kHomogeneous] += rows[row];
    }
  });
  GRIDWARP_UNROLL
  for (int i = 0; i < kMatrixEntries; ++i) {
    sums.entry[i / kMatrixSide][i % kMatrixSide] +=
        sum_lanes(total[i / kMatrixSide][i % kMatrixSide]);
  }
}

}  // namespace

template <class P>
void read_components(const Coordinates& c, const View& view, const Span& span,
                     Positions<P>& positions) {
  read_span(view, span, {0, c.rank}, component_block(c, positions));
  for (int a = 0; a < c.rank; ++a) store(positions.axis[a] + span.count, Lanes<P>{});
}

template <class P>
void write_components(const Coordinates& c, const View& view, const Span& span,
                      Positions<P>& positions) {
  write_span(component_block(c, positions), view, span, {0, c.rank});
}

template <class P>
void read_positions(const Coordinates& c, const Lattice<P>& lattice, const Span& span,
                    Positions<P>& positions) {
  if (!is_matrix(c.source)) read_components(c, c.view, span, positions);
  if (c.lattice[0] != nullptr) return place_as_torchvision(c, span, positions);
  with_rank(c.rank, [&](auto rank) {
    if (is_matrix(c.source)) apply_matrix<rank>(c, lattice, span, positions);
    if (c.source == Source::flow) add_own_index<rank>(c, span, positions);
  });
}

template <class F>
void add_matrix_gradient(const Coordinates& c, const Span& span, const Positions<F>& grad,
                         MatrixSums& sums) {
  with_rank(c.rank, [&](auto rank) { sum_matrix_gradient<rank>(c, span, grad, sums); });
}

void write_matrix_gradients(const Coordinates& c, const MatrixSums* sums, int64_t per_item,
                            const View& grad_matrix) {
  for (int64_t item = 0; item < c.batch; ++item) {
    for (int i = 0; i < kMatrixEntries; ++i) {
      const int row = i / kMatrixSide;
      const int column = i % kMatrixSide;
      if (!has_entry(c, row, column)) continue;
      double sum = 0;
      for (int64_t k = 0; k < per_item; ++k) sum += sums[item * per_item + k].entry[row][column];
      write_float(grad_matrix.data, grad_matrix.dtype,
                  entry_index(c, grad_matrix, item, row, column), sum);
    }
  }
}

MatrixSums* zeroed_matrix_sums(Runtime& runtime, int64_t count) {
  auto* sums = scratch_array<MatrixSums>(runtime, count);
  memset(sums, 0, count * sizeof(MatrixSums));
  return sums;
}

#define GRIDWARP_INSTANTIATE(P)                                                                    \
  template void read_components(const Coordinates&, const View&, const Span&, Positions<P>&);      \
  template void write_components(const Coordinates&, const View&, const Span&, Positions<P>&);     \
  template void read_positions(const Coordinates&, const Lattice<P>&, const Span&, Positions<P>&); \
  template void add_matrix_gradient(const Coordinates&, const Span&, const Positions<P>&,          \
                                    MatrixSums&);
GRIDWARP_INSTANTIATE(float)
GRIDWARP_INSTANTIATE(double)

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
