// A few queries of one head, with the taps of some of their points.
//
// Heads are numbered across the batch here, so a number also tells the item.
#pragma once

#include "core/attention.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

constexpr int kTileQueries = 16;
constexpr int kPointsPerPass = 32;
constexpr int kChannelsPerPass = 256;
constexpr int kTapsPerPass = kPointsPerPass * power(2, kMaxRank);

// In place of the pixel of a tap that lies outside its level.
constexpr int32_t kDropped = -1;

// Vectors run across the queries while taps are found, and then across channels.
template <class F>
struct alignas(kCacheLine) QueryTile {
  F locations[kPointsPerPass * kMaxRank][kTileQueries];  // each point's components in turn
  F attention[kPointsPerPass][kTileQueries];
  int32_t pixel[kTapsPerPass][kTileQueries];
  F weight[kTapsPerPass][kTileQueries];
  Vec<F, 4> dots[kTapsPerPass / 4][kTileQueries];
  F channels[kTileQueries * kChannelsPerPass];  // each query's result or gradient in turn
  F spare_pixel[kChannelsPerPass];              // what dropped taps read, or add to
  int64_t head;
  Range queries, points;
  int taps;  // per query
};

// One head of a tensor from the given row and column on, with its rows as points.
inline View part_of_head(const Attention& a, const HeadView& tensor, int64_t head, int64_t row = 0,
                         int64_t column = 0) {
  void* first = starting_at(tensor, head / a.heads, row, head % a.heads).data;
  return starting_at(View{first, tensor.dtype, 0, tensor.column_stride, tensor.row_stride}, 0,
                     column, 0);
}

// Finds the taps of the given points of the tile's queries.
template <class F>
void locate(const Attention& a, Range points, QueryTile<F>& tile);

// From the dots of the located points to the gradients of their locations and weights.
template <class F>
void write_point_gradients(const Attention& a, const AttentionBackward& b, QueryTile<F>& tile);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
