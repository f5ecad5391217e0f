// Which points, channels or rows a piece of work covers.
#pragma once

#include <cstdint>

namespace gridwarp {

struct Range {
  int64_t begin, end;
};

// The points of one tile: `count` of them, from point `first` of `item`. A span of several `items`
// holds all points of each.
struct Span {
  int64_t item, first;
  int count, items;
};

}  // namespace gridwarp
