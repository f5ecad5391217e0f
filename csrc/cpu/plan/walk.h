// How the points are cut into tiles, and in which order those are visited.
#pragma once

#include "core/source.h"
#include "cpu/plan/threads.h"
#include "cpu/tile/span.h"
#include "cpu/tile/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Tiles are shortened until each worker has one.
inline int points_per_tile(const Sampling& s, int most, int workers) {
  const int64_t even_share =
      ceil_div(s.batch * s.coords.points, int64_t{workers} * kFloatsPerCacheLine);
  return static_cast<int>(smaller<int64_t>(most, even_share * kFloatsPerCacheLine));
}

// How many whole items a tile of `tile_points` can hold, given offsets of 32 bits into `image`.
inline int items_per_tile(const Sampling& s, const Image& image, int tile_points, int workers) {
  const Coordinates& c = s.coords;
  if (is_matrix(c.source) || c.batch != s.batch) return 1;
  const int64_t addressable =
      1 + (INT32_MAX - plane_extent(s, image)) / larger<int64_t>(image.batch_stride, 1);
  const int64_t most = smaller(tile_points / c.points, ceil_div(s.batch, workers));
  return static_cast<int>(larger<int64_t>(smaller(most, addressable), 1));
}

// The tiles of a batch: groups() of consecutive items, with tiles() each. Either a group is one
// item, or it has one tile.
//
// Tiles come in memory order, unless a long line of the output slants across the image. It then
// touches more pages than the TLB holds, so the walk goes down a strip of lines before it moves
// right. A steep line also touches a cache line for each point, and those compete for the same few
// places in the cache if rows are a power of two apart. There a tile is a patch of several lines.
class Walk {
 public:
  Walk(const Coordinates& c, int64_t batch, int tile_points, Spread spread = Spread::along_rows,
       int group_items = 1)
      : batch_(batch), group_items_(group_items), line_(c.points) {
    const bool is_long = spread != Spread::scattered && c.size[0] > int64_t{2} * tile_points;
    if (is_long && spread != Spread::along_rows) line_ = c.size[0];
    length_ =
        ceil_div(line_, ceil_div(line_, tile_points) * kFloatsPerCacheLine) * kFloatsPerCacheLine;
    if (spread == Spread::steep && group_items == 1 && c.size[0] >= 2 * kPatchWidth &&
        tile_points >= 2 * kPatchWidth) {
      GRIDWARP_PATH("walk: patches");
      line_ = c.size[0];
      length_ = kPatchWidth;
      runs_ = tile_points / kPatchWidth;
    }
    strip_ = larger<int64_t>(kStripLines / runs_, 1);
    count_tiles(c);
  }

  // For a volume that runs along z. A tile is a short run from each of several slices of the
  // output, which all read the same few cache lines.
  static Walk through_slices(const Coordinates& c, int64_t batch) {
    GRIDWARP_PATH("walk: through slices");
    Walk walk(c, batch, kTilePoints);
    walk.runs_ = kSliceRuns;
    walk.line_ = c.size[0] * c.size[1];
    walk.length_ = kTilePoints / kSliceRuns;
    walk.strip_ = 1;
    walk.count_tiles(c);
    return walk;
  }

  int64_t groups() const { return ceil_div(batch_, group_items_); }
  int64_t tiles() const { return down_ * across_; }
  Range items(int64_t group) const {
    return {group * group_items_, smaller((group + 1) * group_items_, batch_)};
  }

  Span span(int64_t group, int64_t tile) const {
    int64_t row = 0;
    if (down_ > 1) {
      GRIDWARP_PATH("walk: strips");
      const int64_t top = tile / (strip_ * across_) * strip_;
      const int64_t height = smaller(down_ - top, strip_);
      tile -= top * across_;
      row = top + tile % height;
      tile /= height;
    }
    const int64_t first = row * runs_ * line_ + tile * length_;
    const int64_t length = smaller(length_, line_ - tile * length_);
    if (runs_ > 1) {
      const auto runs = static_cast<int>(smaller(lines_ - row * runs_, runs_));
      return {group, first, static_cast<int>(length) * runs, runs, line_};
    }
    const auto [item, end] = items(group);
    return {item, first, static_cast<int>(length * (end - item)), static_cast<int>(end - item)};
  }

  // The usual distance from a tile to the next, in points.
  int64_t step() const {
    return down_ > 1 && strip_ > 1 ? runs_ * line_ : smaller(length_, line_) * group_items_;
  }

 private:
  void count_tiles(const Coordinates& c) {
    lines_ = c.points / line_;
    down_ = ceil_div(lines_, runs_);
    across_ = ceil_div(line_, length_);
  }

  static constexpr int64_t kSliceRuns = 8;
  static constexpr int64_t kStripLines = 64;
  static constexpr int64_t kPatchWidth = kFloatsPerCacheLine;
  int64_t batch_, group_items_;
  int64_t line_, lines_ = 0;       // an item is taken as `lines_` lines of `line_` points
  int64_t length_ = 0, runs_ = 1;  // a tile has `length_` points of `runs_` lines
  int64_t across_ = 0, down_ = 0, strip_ = 0;  // in tiles
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
