// One point of an antialiased warp, tap by tap: what a CUDA thread does, and the CPU's exact path.
#pragma once

#include "core/antialias.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// So many channels share the work on weights.
constexpr int kChannelsAtOnce = 4;

// A tap of weight zero is left out, so inf and NaN reach only the points that they weigh in.
template <int R, class F>
class AntialiasedPoint {
 public:
  GRIDWARP_INLINE AntialiasedPoint(const AntialiasedWarp<F>& warp, const Footprint<F>& footprint,
                                   const Pack<double, R>& pixel)
      : warp_(warp), footprint_(footprint) {
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const PaddedAxis& axis = warp.axes[a];
      has_taps_ &= !warp.has_extent || (pixel[a] >= axis.least && pixel[a] <= axis.most);
      const double whole = Math<double>::floor(pixel[a]);
      const F fraction = is_finite(whole) ? static_cast<F>(pixel[a] - whole) : 0;
      const F first = first_tap_of(fraction, footprint.reach[a]);
      first_[a] = axis.brought_near(whole) + static_cast<int64_t>(first);
      offset_[a] = first - fraction;
    }
    TapWeight<double> total{0, 0};
    TapWeight<F> row{0, 0};
    bool reaches_fill = false;
    for_taps(
        [&](TapWeight<F> weight, const Pack<int64_t, R>&, int64_t least) GRIDWARP_LAMBDA {
          row = {row.value + weight.value, row.slope + weight.slope};
          reaches_fill |= least == kReadsFill;
        },
        [&]() GRIDWARP_LAMBDA {
          total = {total.value + row.value, total.slope + row.slope};
          row = {0, 0};
        });
    factors_ = warp.factors(total);
    has_taps_ &= !(warp.along >= 0 && warp.non_finite_fill && reaches_fill);
  }

  // read(offset, c) gives an element of one of the first `count` channels.
  template <class Read>
  GRIDWARP_INLINE Pack<F, kChannelsAtOnce> gather(const Image& image,
                                                  const Pack<F, kChannelsAtOnce>& fill, int count,
                                                  const Read& read) const {
    Pack<F, kChannelsAtOnce> row{};
    if (!has_taps_ && warp_.along < 0) return fill;
    // A window may have millions of taps, which is too many for one sum in float32.
    Pack<double, kChannelsAtOnce> total{};
    for_taps(
        [&](TapWeight<F> weight, const Pack<int64_t, R>& index, int64_t least) GRIDWARP_LAMBDA {
          if (least == kReadsZero) return;
          GRIDWARP_UNROLL
          for (int c = 0; c < kChannelsAtOnce; ++c) {
            if (c >= count) continue;
            row[c] = mul_add(final_weight(weight),
                             least < 0 ? fill[c] : read(offset_of(image, index), c), row[c]);
          }
        },
        [&]() GRIDWARP_LAMBDA {
          GRIDWARP_UNROLL
          for (int c = 0; c < kChannelsAtOnce; ++c) total[c] += row[c];
          row = {};
        });
    GRIDWARP_UNROLL
    for (int c = 0; c < kChannelsAtOnce; ++c) row[c] = static_cast<F>(total[c]);
    return row;
  }

  // Calls add(offset, weight, index along the outermost axis) for each tap that reads a pixel.
  template <class Add>
  GRIDWARP_INLINE void scatter(const Image& image, const Add& add) const {
    for_taps(
        [&](TapWeight<F> weight, const Pack<int64_t, R>& index, int64_t least) GRIDWARP_LAMBDA {
          if (least >= 0) add(offset_of(image, index), final_weight(weight), index[R - 1]);
        },
        []() GRIDWARP_LAMBDA {});
  }

 private:
  // Calls tap(weight, padded index, its least entry), and end_row() after each row of taps.
  template <class Tap, class EndRow>
  GRIDWARP_INLINE void for_taps(const Tap& tap, const EndRow& end_row) const {
    const int rows = has_taps_ ? footprint_.taps[1] * footprint_.taps[2] : 0;
    Pack<int, kMaxRank> at{0, 0, 0};
    GRIDWARP_NO_UNROLL
    for (int row = 0; row < rows; ++row) {
      Pack<int64_t, R> index;
      Pack<F, R> offset;
      int64_t least = 0;
      GRIDWARP_UNROLL
      for (int a = 1; a < R; ++a) {
        index[a] = warp_.axes[a].source(first_[a] + at[a]);
        offset[a] = offset_[a] + static_cast<F>(at[a]);
        least = smaller(least, index[a]);
      }
      GRIDWARP_NO_UNROLL
      for (int x = 0; x < footprint_.taps[0]; ++x) {
        offset[0] = offset_[0] + static_cast<F>(x);
        const TapWeight<F> weight = warp_.template weigh<R>(footprint_, offset);
        if (weight.value == 0 && weight.slope == 0) continue;
        index[0] = warp_.axes[0].source(first_[0] + x);
        tap(weight, index, smaller(least, index[0]));
      }
      end_row();
      if (++at[1] < footprint_.taps[1]) continue;
      at[1] = 0;
      ++at[2];
    }
  }

  GRIDWARP_INLINE F final_weight(TapWeight<F> weight) const {
    return weight.value * factors_.value + weight.slope * factors_.slope;
  }

  static GRIDWARP_INLINE int64_t offset_of(const Image& image, const Pack<int64_t, R>& index) {
    int64_t offset = 0;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) offset += index[a] * image.stride[a];
    return offset;
  }

  const AntialiasedWarp<F>& warp_;
  Footprint<F> footprint_;
  Pack<int64_t, R> first_;
  Pack<F, R> offset_;  // of the first tap from the position
  TapWeight<F> factors_;
  bool has_taps_ = true;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
