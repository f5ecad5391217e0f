// One point of an antialiased warp, tap by tap: what a CUDA thread does, and the CPU's exact path.
#pragma once

#include "core/antialias.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// So many channels share the work on weights.
constexpr int kChannelsAtOnce = 4;

// Where the taps of one point lie.
template <int R, class F>
struct PointWindow {
  GRIDWARP_INLINE PointWindow(const AntialiasedWarp<F>& warp, const Footprint<F>& given,
                              const Pack<double, R>& pixel)
      : footprint(given) {
    // A point that is not finite has no size, and reads what it does in the plain warp.
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      if (!is_finite(pixel[a])) footprint = plain_footprint<F, R>(warp.taps);
    }
    bool exists = true;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const WindowAxis& axis = warp.axes[a];
      exists &= !warp.has_extent || axis.is_within_extent(pixel[a]);
      const double whole = Math<double>::floor(pixel[a]);
      const F fraction = is_finite(whole) ? static_cast<F>(pixel[a] - whole) : 0;
      const F from_whole = first_tap_of(fraction, footprint.reach[a]);
      first[a] = axis.brought_near(whole) + static_cast<int64_t>(from_whole);
      offset[a] = from_whole - fraction;
    }
    blank_source = exists ? warp.template blank_source<R>(first, footprint.taps, true) : kReadsFill;
  }

  Footprint<F> footprint;
  Pack<int64_t, R> first;
  Pack<F, R> offset;  // of the first tap from the position
  int blank_source;   // as in AntialiasedWarp
};

// A tap of weight zero is left out, so inf and NaN reach only the points that they weigh in.
template <int R, class F>
class AntialiasedPoint {
 public:
  GRIDWARP_INLINE AntialiasedPoint(const AntialiasedWarp<F>& warp, const Footprint<F>& footprint,
                                   const Pack<double, R>& pixel)
      : warp_(warp),
        window_(warp, footprint, pixel),
        has_taps_(window_.blank_source == 0 &&
                  (warp.matrix_entry < 0 || window_.footprint.changes)) {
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
    if (window_.blank_source == kReadsFill && warp_.along < 0) return fill;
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
    const int rows = has_taps_ ? window_.footprint.taps[1] * window_.footprint.taps[2] : 0;
    Pack<int, kMaxRank> at{0, 0, 0};
    GRIDWARP_NO_UNROLL
    for (int row = 0; row < rows; ++row) {
      Pack<int64_t, R> index;
      Pack<F, R> offset;
      int64_t least = 0;
      GRIDWARP_UNROLL
      for (int a = 1; a < R; ++a) {
        index[a] = warp_.axes[a].pixel_of(window_.first[a] + at[a]);
        offset[a] = window_.offset[a] + static_cast<F>(at[a]);
        least = smaller(least, index[a]);
      }
      GRIDWARP_NO_UNROLL
      for (int x = 0; x < window_.footprint.taps[0]; ++x) {
        offset[0] = window_.offset[0] + static_cast<F>(x);
        const TapWeight<F> weight = warp_.template weigh<R>(window_.footprint, offset);
        if (weight.value == 0 && weight.slope == 0) continue;
        index[0] = warp_.axes[0].pixel_of(window_.first[0] + x);
        tap(weight, index, smaller(least, index[0]));
      }
      end_row();
      if (++at[1] < window_.footprint.taps[1]) continue;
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
  PointWindow<R, F> window_;
  bool has_taps_;
  TapWeight<F> factors_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
