// Which points, channels or rows a piece of work covers.
#pragma once

#include <cstdint>

namespace gridwarp {

struct Range {
  int64_t begin, end;
};

constexpr int64_t length_of(Range range) { return range.end - range.begin; }

// The points of one tile: `count` of them, in `runs` of equal length, from point `first` of `item`.
// Several runs are either whole items, or lie `step` points apart in the same item.
struct Span {
  int64_t item, first;
  int count, runs;
  int64_t step = 0;
};

// How consecutive points move through the image. It steers the choice of path, never the result.
// A steep line crosses most rows, and the next line of the output lies beside it.
enum class Spread : uint8_t { along_rows, slanted, steep, scattered };

}  // namespace gridwarp
