// All taps of one vector of loose points. The rank and the tap count are not template parameters,
// which keeps the loops over them quick to compile.
#pragma once

#include "cpu/simd/memory.h"
#include "cpu/tile/loose_taps.h"
#include "cpu/tile/window.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Taps are numbered as in core/blend.h.
template <class F>
class TapVectors {
  using V = Lanes<F>;
  static constexpr int N = kLanes<F>;

 public:
  static constexpr int kMostTaps = power(kMaxTaps, kMaxRank);

  // Takes the points from i. Taps outside `band` of the outermost axis are dropped.
  void expand(const Sampling& s, const LooseTaps<F>& loose, int64_t i, const Span& span,
              const Image& image, Range band) {
    std::fill_n(offset[0], N, 0);
    if (span.runs > 1 && span.step == 0) {
      const float items_per_point = static_cast<float>(span.runs) / static_cast<float>(span.count);
      const auto middle = load<Vec<float, N>>(loose.point + i) + 0.5F;
      const auto starts = times(convert<int32_t>(middle * items_per_point), image.batch_stride);
      memcpy(offset[0], &starts, sizeof(starts));
    }
    lanes = static_cast<int>(smaller<int64_t>(loose.count - i, N));
    reads[0] = mask_bits(load<V>(loose.reads + i) != 0) & ((1U << lanes) - 1);
    count = 1;
    for (int a = 0; a < s.coords.rank; ++a, count *= s.filter.taps) {
      const Range range = a == s.coords.rank - 1 ? band : Range{0, s.size[a]};
      for (int k = s.filter.taps; k-- > 0;)
        add_axis(loose.index[a][k] + i, range, image.stride[a], k);
    }
  }

  // The products of the weights, with the slope in place of the weight on one axis.
  void weigh(const Sampling& s, const LooseTaps<F>& loose, int64_t i, int sloped_axis = -1) {
    store(weight[0], broadcast<V>(1));
    for (int a = 0, known = 1; a < s.coords.rank; ++a, known *= s.filter.taps) {
      for (int k = s.filter.taps; k-- > 0;) {
        const V factor = load<V>((a == sloped_axis ? loose.slope : loose.weight)[a][k] + i);
        for (int t = 0; t < known; ++t) store(weight[k * known + t], load<V>(weight[t]) * factor);
      }
    }
  }

  GRIDWARP_INLINE V masked(int tap, V values) const {
    return reads[tap] == kAllLanes<V> ? values : zero_unless(lanes_without<V>(~reads[tap]), values);
  }
  GRIDWARP_INLINE bool is_read(int tap, int lane) const { return (reads[tap] >> lane) & 1; }

  alignas(64) int64_t offset[kMostTaps][N];  // of a pixel in the band, even for a dropped tap
  F weight[kMostTaps][N];
  uint32_t reads[kMostTaps];  // the lanes in which the tap is not dropped
  int count, lanes;           // of taps, and of points

 private:
  using Indices = Vec<int32_t, N>;
  static constexpr int kPerRegister = kWidth<Register<int64_t>>;

  static GRIDWARP_INLINE Pack<Register<int64_t>, N / kPerRegister> times(Indices index,
                                                                         int64_t stride) {
    const auto low = convert<int64_t>(slice<0, kPerRegister>(index)) * stride;
    if constexpr (N == kPerRegister) {
      return {low};
    } else {
      return {low, convert<int64_t>(slice<kPerRegister, kPerRegister>(index)) * stride};
    }
  }

  GRIDWARP_INLINE void add_axis(const int32_t* indices, Range range, int64_t stride, int k) {
    const auto index = load_bytes<Indices>(indices);
    const Indices first = Indices{} + static_cast<int32_t>(range.begin);
    const auto inside = (index >= first) & (index < static_cast<int32_t>(range.end));
    const Indices safe = inside ? index : first;
    const uint32_t bits = mask_bits(inside);
    const auto steps = times(safe, stride);
    for (int t = 0, known = count; t < known; ++t) {
      GRIDWARP_UNROLL
      for (int j = 0; j < N; j += kPerRegister) {
        store_lanes(offset[k * known + t] + j,
                    load_bytes<Register<int64_t>>(offset[t] + j) + steps[j / kPerRegister]);
      }
      reads[k * known + t] = reads[t] & bits;
    }
  }
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
