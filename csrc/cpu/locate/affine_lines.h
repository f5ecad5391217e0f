// Under an affine map, each step of the rounded arithmetic keeps the order of a line's points. So a
// piece of a line lies in the interior, or beyond one side of the image, if both of its ends do.
// Such pieces need no stored positions, and no test of each point.
#pragma once

#include "cpu/locate/locate.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// One line of the output. It gives the bits of transform() in core/source.h.
template <int R, class Q>
class AffineLine {
  using V = Register<Q>;

 public:
  GRIDWARP_INLINE AffineLine(const Matrix<Q>& matrix, const Lattice<Q>& lattice,
                             const Pack<int64_t, kMaxRank>& index, bool in_pixels)
      : centre_(broadcast<V>(lattice.centre[0])), radius_(broadcast<V>(lattice.radius[0])) {
    Q outer[] = {static_cast<Q>(index[1]), static_cast<Q>(index[2])};
    for (int a = 1; a < R && !in_pixels; ++a) outer[a - 1] = lattice.at(a, outer[a - 1]);
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const Q* row = matrix.entry[a];
      slope_[a] = broadcast<V>(row[0]);
      rest_[a] = broadcast<V>(row[1] * outer[0] + (row[2] * outer[1] + row[kHomogeneous]));
    }
  }

  GRIDWARP_INLINE Pack<V, R> coordinates(V column, bool in_pixels) const {
    const V x = in_pixels ? column : (column - centre_) / radius_;
    Pack<V, R> result;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) result[a] = slope_[a] * x + rest_[a];
    return result;
  }

 private:
  V centre_, radius_;
  Pack<V, R> slope_, rest_;
};

constexpr int kPiecePoints = 16;
// Bit k stands for the points from k * kPiecePoints of a tile.
using Pieces = uint64_t;

// Calls body(Range) with the points of each run of pieces.
template <class Body>
GRIDWARP_INLINE void for_runs_of(Pieces pieces, const Body& body) {
  while (pieces != 0) {
    const Pieces carried = pieces + (pieces & -pieces);
    body(Range{std::countr_zero(pieces) * kPiecePoints, std::countr_zero(carried) * kPiecePoints});
    pieces &= carried;
  }
}

bool can_step_lines(const Sampling& s);

// Places the windows of the pieces that are inside or outside, without slopes. Returns the others,
// whose positions it stores in the job.
template <class Q, class F>
Pieces place_along_lines(const Sampling& s, LocateJob<Q>& job, const Span& span, Tile<F>& tile);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
