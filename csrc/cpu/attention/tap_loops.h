// The inner loops of deformable attention, which go through a located tile's taps.
//
// `pixels` has one head's pixels as its points, and adjacent channels. The loops work on its first
// `count` channels, of which `tile.channels` holds as many for each query.
#pragma once

#include "cpu/attention/query_tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Sets `tile.channels` to the weighted sums of the taps, or adds those to it.
template <class F>
void gather_taps(const View& pixels, int64_t count, bool is_first, QueryTile<F>& tile);

// Sets `tile.dots` to the products of each tap with `tile.channels`, or adds those to it.
template <class F>
void dot_taps(const View& pixels, int64_t count, bool is_first, QueryTile<F>& tile);

// Adds `tile.channels` to the taps, by their weights. `pixels` begins at `first_pixel`.
template <class F>
void scatter_taps(const View& pixels, int64_t first_pixel, int64_t count, QueryTile<F>& tile);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
