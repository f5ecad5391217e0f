// From coordinates to windows and weights. See Note [Windows].
#pragma once

#include "core/stencil.h"
#include "cpu/positions.h"
#include "cpu/schedule.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// One per thread.
template <class F>
class Locator {
 public:
  explicit Locator(const Sampling& s);

  // Chooses the points that the other members work on. The next lie `step` points further.
  void read(Span span, int64_t step);
  void locate(const Window& window, bool with_slopes, Tile<F>& tile) const;
  // Covers the outermost index of every tap, and is never empty.
  Range reach() const;

 private:
  template <class Body>
  auto with_precision(const Body& body) const;

  const Sampling& sampling_;
  bool in_double_;
  Span span_{};
  int64_t step_ = 0;
  const float* dense_grid_ = nullptr;  // if not null, it stands in for the positions
  Geometry<float> narrow_;
  Geometry<double> wide_;
  Positions<float> narrow_positions_;
  Positions<double> wide_positions_;
};

// Looks at a few pairs of points. It steers only the choice of path, never the result.
Spread estimate_spread(const Sampling& s);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
