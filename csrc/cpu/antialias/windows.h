// A rectangle of output points, and the window of taps that each of them has in the input.
#pragma once

#include "core/antialias.h"
#include "cpu/tile/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// A box of pixels of the input, or of points of the output.
struct Box {
  int64_t first[kMaxRank], size[kMaxRank];

  int64_t volume() const { return size[0] * size[1] * size[2]; }
};

// The limit on a patch, and on the weights of one window. Beyond it, points take the exact path.
constexpr int64_t kMostPatchValues = int64_t{1} << 18;

// Points are numbered row by row. Up to the next whole vector, the last one is repeated.
template <class F>
class Windows {
 public:
  Windows(const Sampling& s, const AntialiasedWarp<F>& warp) : warp(warp), coords(s.coords) {}

  // Calls on_patch() for parts of `tile` whose windows fit one patch, and on_point() for each other
  // point. Both then find the part in `points`.
  template <class OnPatch, class OnPoint>
  void cover(int64_t item, const Box& tile, const OnPatch& on_patch, const OnPoint& on_point) {
    if (place(item, tile)) return on_patch();
    if (count == 1) return on_point();
    const int a = tile.size[0] > tile.size[1] ? 0 : 1;
    Box half = tile;
    half.size[a] = tile.size[a] / 2;
    cover(item, half, on_patch, on_point);
    half.first[a] += half.size[a];
    half.size[a] = tile.size[a] - half.size[a];
    cover(item, half, on_patch, on_point);
  }

  // Fills `start`, for memory with these strides.
  void find_starts(const int64_t (&stride)[kMaxRank]);
  // Whether the weights are a product over the axes, with one footprint for all points.
  bool is_separable() const {
    return !warp.is_projective && warp.along < 0 && footprints_[0].is_diagonal;
  }

  // Whether the patch reads no pixel; see AntialiasedWarp::blank_source. It may then be of any
  // size.
  int blank_source(bool has_fill) const {
    const bool is_still = warp.matrix_entry >= 0 && !warp.is_projective && !footprints_[0].changes;
    return is_still ? kReadsZero
                    : warp.template blank_source<kMaxRank>(patch.first, patch.size, has_fill);
  }

  const Footprint<F>& footprint(int point) const {
    return footprints_[warp.is_projective ? point : 0];
  }
  PointIndex index_of(int point) const {
    return {points.first[0] + point % points.size[0], points.first[1] + point / points.size[0],
            points.first[2]};
  }
  Span span(int64_t item) const {
    const int64_t first =
        (points.first[2] * coords.size[1] + points.first[1]) * coords.size[0] + points.first[0];
    return {item, first, count, static_cast<int>(points.size[1]), coords.size[0]};
  }

  const AntialiasedWarp<F>& warp;
  const Coordinates& coords;
  Matrix<double> matrix;
  Box points;
  int count;
  Box patch;                     // holds every window
  int32_t start[kTileRow];       // of each window, from the patch's first pixel
  F offset[kMaxRank][kTileRow];  // of its first tap from the position
  PointSet beyond_extent;

 private:
  // Returns whether the tile should be one patch.
  bool place(int64_t item, const Box& tile);
  template <int R, class P>
  bool find_positions(const PixelMap<P>& map);
  int64_t find_footprints();
  void find_windows(int axis);

  int64_t item_ = -1;  // of the matrix
  int32_t first_[kMaxRank][kTileRow];
  Footprint<F> footprints_[kTilePoints];
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
