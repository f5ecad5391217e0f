// From coordinates to windows and weights. See Note [Windows].
#pragma once

#include "core/axis.h"
#include "cpu/locate/reader.h"
#include "cpu/tile/loose_taps.h"
#include "cpu/tile/window.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// One axis, and the pixels from `low` to `high` that its windows may cover.
template <class Q>
struct AxisJob {
  Units<Q> units;
  Axis<Q> axis;
  Q low, high;
  int32_t stride;
};

// What it takes to locate a tile, with positions in Q.
template <class Q>
struct LocateJob {
  AxisJob<Q> axes[kMaxRank];
  Lattice<Q> lattice;
  Reader<Q> reader;
  bool with_fill;     // and a padding reads it, or the weights are a derivative's and sum to zero
  bool masks_fill;    // this is a derivative, which is zero where a tap reaches the fill
  bool simple_edges;  // every padding has a simple edge, with no fill and no derivative
  Positions<Q> positions;
};

// One per thread.
template <class F>
class Locator {
 public:
  explicit Locator(const Sampling& s);

  // Chooses the points that the other members work on. The next lie `step` points further.
  void read(const Span& span, int64_t step);
  void locate(const Window& window, bool with_slopes, Tile<F>& tile);
  // Gives each tap of some of the points its own index. There must be at least one.
  void locate_loose(const PointSet& points, bool with_slopes, LooseTaps<F>& loose);
  // A range of the outermost axis that holds every tap of the points. It is never empty.
  Range reach();

 private:
  template <class Body>
  void with_precision(const Body& body) {
    if constexpr (std::is_same_v<F, float>) {
      if (!in_double_) return body(narrow_);
    }
    body(wide_);
  }

  const Sampling& sampling_;
  bool double_coordinates_, in_double_;
  int count_ = 0, items_ = 0;
  LocateJob<float> narrow_;
  LocateJob<double> wide_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
