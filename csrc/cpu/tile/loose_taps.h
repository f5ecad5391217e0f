// Some points of a tile, side by side, with an index for each tap. See Note [Windows].
#pragma once

#include "core/problem.h"
#include "cpu/tile/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// The rows are filled up to a whole vector, with copies of the last point.
template <class F>
struct LooseTaps {
  alignas(64) int32_t index[kMaxRank][kMaxTaps][kTileRow];  // negative where the tap is dropped
  F weight[kMaxRank][kMaxTaps][kTileRow];
  F fill_weight[kTileRow];
  F reads[kTileRow];  // 0 where all taps are dropped, whatever their index
  // The next three are filled only when slopes are asked for.
  F slope[kMaxRank][kMaxTaps][kTileRow];
  F fill_slope[kMaxRank][kTileRow];
  F moves[kMaxRank][kTileRow];  // 0 where the gradient along the axis is zero by definition
  int32_t point[kTileRow];      // the number in the tile
  int count;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
