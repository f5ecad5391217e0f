// Under an affine map, each step of the rounded arithmetic keeps the order of a line's points. So a
// piece of a line lies in the interior, or beyond one side of the image, if both of its ends do.
// Such pieces need no stored positions, and no test of each point.
#pragma once

#include "cpu/locate/locate.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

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
