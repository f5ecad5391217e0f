// Weighs and sums the taps of each window, for any footprint.
#include "cpu/antialias/tap_loops.h"

#include "core/paths.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// The vectors of one window that have any weight.
template <class F>
class WindowWeights {
  using V = Lanes<F>;

 public:
  void find(const Windows<F>& windows, const Patch<F>& patch, int point) {
    windows.coords.rank == 2 ? find_in<2>(windows, patch, point)
                             : find_in<3>(windows, patch, point);
  }

  // Calls body(place in a plane, weights). These are still to be multiplied by scale().
  template <class Body>
  GRIDWARP_INLINE void for_each(const Body& body) const {
    for (int k = 0, count = count_; k < count; ++k) body(places_[k], values_[k]);
  }
  F scale() const { return scale_; }

 private:
  template <int R>
  void find_in(const Windows<F>& windows, const Patch<F>& patch, int point) {
    const AntialiasedWarp<F>& warp = windows.warp;
    const Footprint<F> footprint = windows.footprint(point);
    TapWeight<V> total{V{}, V{}};
    int count = 0;
    Pack<V, R> offset;
    for (int x = 0; x < footprint.taps[0]; x += kLanes<F>) {
      offset[0] = columns_from<F>(x, footprint.taps[0]) + windows.offset[0][point];
      for (int z = 0; z < footprint.taps[2]; ++z) {
        if constexpr (R == 3)
          offset[2] = broadcast<V>(windows.offset[2][point] + static_cast<F>(z));
        int64_t place = windows.start[point] + z * patch.slice_stride + x;
        TapWeight<V> strip{V{}, V{}};
        for (int y = 0; y < footprint.taps[1]; ++y, place += patch.row_stride) {
          offset[1] = broadcast<V>(windows.offset[1][point] + static_cast<F>(y));
          const TapWeight<V> weight = warp.template weigh<R>(footprint, offset);
          strip = {strip.value + weight.value, strip.slope + weight.slope};
          places_[count] = static_cast<int32_t>(place);
          values_[count] = weight.value;
          if (warp.along >= 0) slopes_[count] = weight.slope;
          count += Math<V>::any((weight.value != 0) | (weight.slope != 0)) ? 1 : 0;
        }
        total = {total.value + strip.value, total.slope + strip.slope};
      }
    }
    count_ = count;
    if (warp.along < 0) {
      scale_ = 1 / sum_lanes(total.value);
      return;
    }
    const TapWeight<F> factors = warp.factors({sum_lanes(total.value), sum_lanes(total.slope)});
    for (int k = 0; k < count; ++k)
      values_[k] = values_[k] * factors.value + slopes_[k] * factors.slope;
    scale_ = 1;
  }

  static constexpr int kMostVectors = kMostPatchValues / kLanes<F>;
  int count_;
  F scale_;
  int32_t places_[kMostVectors];
  V values_[kMostVectors], slopes_[kMostVectors];
};

template <int C, class F>
void gather_by_weights(const Windows<F>& windows, const Patch<F>& patch, PointValues<F>& values) {
  using V = Lanes<F>;
  GRIDWARP_PATH("antialias: any footprint");
  auto& weights = make_for_thread<WindowWeights<F>>();
  for (int first = 0; first < windows.count; first += kLanes<F>) {
    Vec<F, 4> quads[kLanes<F>] = {};
    for (int j = 0; j < smaller(kLanes<F>, windows.count - first); ++j) {
      weights.find(windows, patch, first + j);
      Pack<V, C> sums{};
      weights.for_each([&](int32_t place, V weight) GRIDWARP_LAMBDA {
        GRIDWARP_UNROLL
        for (int c = 0; c < C; ++c)
          sums[c] = mul_add(weight, load<V>(patch.plane(c) + place), sums[c]);
      });
      quads[j] = channel_sums<C>(sums) * weights.scale();
    }
    store_points<C, F>(quads, broadcast<V>(1), first, values);
  }
}

}  // namespace

template <class F>
void gather_windows(const Windows<F>& windows, const Patch<F>& patch, PointValues<F>& values) {
  with_constant<1, 2, 3, 4>("channel count", patch.channels, [&]<int C>(Constant<C>) {
    gather_by_weights<C>(windows, patch, values);
  });
}

template <class F>
void scatter_windows(const Windows<F>& windows, const PointValues<F>& values, Patch<F>& patch) {
  using V = Lanes<F>;
  auto& weights = make_for_thread<WindowWeights<F>>();
  for (int point = 0; point < windows.count; ++point) {
    weights.find(windows, patch, point);
    for (int c = 0; c < patch.channels; ++c) {
      const V value = broadcast<V>(values.channel[c][point] * weights.scale());
      F* plane = patch.plane(c);
      weights.for_each([&](int32_t place, V weight) GRIDWARP_LAMBDA {
        store(plane + place, mul_add(weight, value, load<V>(plane + place)));
      });
    }
  }
}

template void gather_windows(const Windows<float>&, const Patch<float>&, PointValues<float>&);
template void gather_windows(const Windows<double>&, const Patch<double>&, PointValues<double>&);
template void scatter_windows(const Windows<float>&, const PointValues<float>&, Patch<float>&);
template void scatter_windows(const Windows<double>&, const PointValues<double>&, Patch<double>&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
