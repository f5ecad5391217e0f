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
  Matrix<Q> matrix;  // of `matrix_item`, where lines are stepped
  int64_t matrix_item = -1;
  Reader<Q> reader;
  bool with_fill;      // and a padding reads it, or the weights are a derivative's and sum to zero
  bool masks_fill;     // this is a derivative, which is zero where a tap reaches the fill
  bool simple_edges;   // no padding wraps or has a fill, and this is no derivative
  bool expects_edges;  // many vectors have a point outside the interior, in no regular order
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
  // locate() does this itself, for all points that can be loose.
  void find_positions();
  // Gives each tap of some of the points its own index.
  void locate_loose(const PointSet& points, bool with_slopes, LooseTaps<F>& loose);
  // For each point, the index on the outermost axis around which its taps lie. See rows_around().
  const int32_t* rows();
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
  bool steps_lines_;  // see affine_lines.h
  bool has_positions_ = false;
  Span span_{};
  LocateJob<float> narrow_;
  LocateJob<double> wide_;
  alignas(64) int32_t rows_[kTileRow];
};

// The rows that the taps of a point may read, before any wrapping.
inline Range rows_around(int64_t row, const Filter& filter) {
  const int radius = (filter.taps + 1) / 2;
  return {row - (filter.taps <= 2 ? 0 : radius), row + radius + 1};
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
