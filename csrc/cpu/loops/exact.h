// The exact path: one point at a time, in double, with 64-bit offsets. See Note [Windows].
#pragma once

#include "core/problem.h"
#include "cpu/tile/span.h"

namespace gridwarp::exact {

// Some points of a span, by their numbers in its tile.
struct Points {
  Span span;
  const uint16_t* points;
  int count;
};

void sample(const Sampling& s, const Points& points, const Image& input, const View& output);

// Recomputes those of the given channels' values that are inf or NaN, without the fill. The others
// keep their bits, so no channel depends on another. `values` starts at the first of `channels`,
// and at point `origin` of the tile.
void repair(const Sampling& s, const Points& points, const Image& input, Range channels,
            const View& values, int64_t origin);

// Writes the gradient in pixels. `gradient` holds the tile's points, with the axes as channels.
void gradient(const Sampling& s, const Points& points, const Image& input, const View& grad_output,
              const View& gradient);

// Adds to the given channels and band of the outermost axis.
void scatter(const Sampling& s, const Points& points, const View& grad_output, const Image& sums,
             Range channels, Range band);

}  // namespace gridwarp::exact
