// From coordinates to windows and weights. See Note [Windows].
#pragma once

#include "core/stencil.h"
#include "cpu/positions.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// One per thread.
template <class F>
class Locator {
 public:
  explicit Locator(const Sampling& s);

  // Chooses the points that the other members work on.
  void read(int64_t item, Span span);
  void locate(const Window& window, bool with_slopes, Tile<F>& tile) const;
  // Covers the outermost index of every tap, and is never empty.
  Range reach() const;

 private:
  template <class Body>
  auto with_precision(const Body& body) const;

  const Sampling& sampling_;
  bool in_double_;
  int count_ = 0;
  Geometry<float> narrow_;
  Geometry<double> wide_;
  Positions<float> narrow_positions_;
  Positions<double> wide_positions_;
};

// About how many new cache lines of a plane each point touches: near 0 for a smooth warp, a half
// for a turn of 30 degrees, and 2 for scattered points. Small problems are not probed, and get 0.
double estimate_spread(const Sampling& s);

constexpr double kScatteredSpread = 1.25;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
