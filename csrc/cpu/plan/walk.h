// How the points are cut into tiles, and in which order those are visited.
#pragma once

#include "core/source.h"
#include "cpu/plan/threads.h"
#include "cpu/tile/spread.h"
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
// right.
class Walk {
 public:
  Walk(const Coordinates& c, int64_t batch, int tile_points, Spread spread = Spread::along_rows,
       int group_items = 1)
      : batch_(batch),
        group_items_(group_items),
        line_(spread == Spread::slanted && c.size[0] > int64_t{2} * tile_points ? c.size[0]
                                                                                : c.points),
        lines_(c.points / line_),
        across_(ceil_div(line_, tile_points)),
        length_(ceil_div(line_, across_ * kFloatsPerCacheLine) * kFloatsPerCacheLine) {
    across_ = ceil_div(line_, length_);
  }

  // For a volume that runs along z. A tile is a short run from each of several slices of the
  // output, which all read the same few cache lines.
  static Walk through_slices(const Coordinates& c, int64_t batch) {
    Walk walk(c, batch, kTilePoints);
    walk.runs_ = kSliceRuns;
    walk.line_ = c.size[0] * c.size[1];
    walk.lines_ = c.points / walk.line_;
    walk.length_ = kTilePoints / kSliceRuns;
    walk.across_ = ceil_div(walk.line_, walk.length_);
    return walk;
  }

  int64_t groups() const { return ceil_div(batch_, group_items_); }
  int64_t tiles() const { return (runs_ > 1 ? ceil_div(lines_, kSliceRuns) : lines_) * across_; }
  Range items(int64_t group) const {
    return {group * group_items_, smaller((group + 1) * group_items_, batch_)};
  }

  Span span(int64_t group, int64_t tile) const {
    if (runs_ > 1) {
      GRIDWARP_PATH("walk: through slices");
      const int64_t top = tile / across_ * kSliceRuns;
      const int64_t x = tile % across_ * length_;
      const auto runs = static_cast<int>(smaller(lines_ - top, kSliceRuns));
      return {group, top * line_ + x, static_cast<int>(smaller(length_, line_ - x)) * runs, runs,
              line_};
    }
    int64_t line = 0;
    if (lines_ > 1) {
      GRIDWARP_PATH("walk: strips");
      const int64_t top = tile / (kStripLines * across_) * kStripLines;
      const int64_t height = smaller(lines_ - top, kStripLines);
      tile -= top * across_;
      line = top + tile % height;
      tile /= height;
    }
    const int64_t x = tile * length_;
    const auto [item, end] = items(group);
    return {item, line * line_ + x, static_cast<int>(smaller(length_, line_ - x) * (end - item)),
            static_cast<int>(end - item)};
  }

  // The usual distance from a tile to the next, in points.
  int64_t step() const {
    return lines_ > 1 && runs_ == 1 ? line_ : smaller(length_, line_) * group_items_;
  }

 private:
  static constexpr int64_t kStripLines = 64, kSliceRuns = 8;
  int64_t batch_, group_items_, line_, lines_, across_, length_, runs_ = 1;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
