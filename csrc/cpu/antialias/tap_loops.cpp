// Weighs and sums the taps of each window, one axis at a time where its footprint allows that.
#include "cpu/antialias/tap_loops.h"

#include "core/paths.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// The numbers of the taps in one vector of a row. Those past the window lie out of any reach.
template <class F>
GRIDWARP_INLINE Lanes<F> columns_from(int first, int taps) {
  const Lanes<F> columns = lane_numbers<Lanes<F>>() + static_cast<F>(first);
  return columns < static_cast<F>(taps) ? columns : broadcast<Lanes<F>>(16 * kMostShrink);
}

// The sum of the lanes of each channel.
template <int C, class V>
GRIDWARP_INLINE auto channel_sums(const Pack<V, C>& sums) {
  return sum_lanes(sums[0], sums[smaller(1, C - 1)], sums[smaller(2, C - 1)], sums[C - 1]);
}

// Calls quads = sum(first) for each vector of points, and stores them by channel.
template <int C, class F, class Sum>
GRIDWARP_INLINE void for_point_vectors(int count, PointValues<F>& values, const Sum& sum) {
  for (int i = 0; i < count; i += kLanes<F>) {
    Vec<F, 4> quads[kLanes<F>] = {};
    sum(i, smaller(kLanes<F>, count - i), quads);
    const auto channels = transposed_quads<Lanes<F>>(quads);
    GRIDWARP_UNROLL
    for (int c = 0; c < C; ++c) store(values.channel[c] + i, channels[c]);
  }
}

// For a vector of points.
template <class F>
struct AxisTaps {
  static constexpr int kMostTaps = 4 * kMostShrink + 2;
  Lanes<F> weight[kMaxRank][kMostTaps];
};

// All points have the same diagonal footprint.
template <int R, int C, class F>
void gather_separably(const Windows<F>& windows, const Patch<F>& patch, PointValues<F>& values) {
  using V = Lanes<F>;
  GRIDWARP_PATH("antialias: separable");
  const AntialiasedWarp<F> warp = windows.warp;
  const Footprint<F> footprint = windows.footprint(0);
  auto& weight = make_for_thread<AxisTaps<F>>().weight;
  const int64_t row_stride = patch.row_stride;
  const int64_t plane_stride = patch.plane_stride;
  const V first_columns = columns_from<F>(0, footprint.taps[0]);
  for_point_vectors<C>(
      windows.count, values, [&](int first, int count, auto& quads) GRIDWARP_LAMBDA {
        V total = broadcast<V>(1);
        GRIDWARP_UNROLL
        for (int a = 0; a < R; ++a) {
          const V offset = load<V>(windows.offset[a] + first);
          V tap{};
          V sum{};
          for (int k = 0; k < footprint.taps[a]; ++k, tap += 1) {
            sum += weight[a][k] = warp.profile((offset + tap) * footprint.inverse[a][a]);
          }
          total *= sum;
        }
        const V inverse = 1 / total;
        for (int k = 0; k < footprint.taps[1]; ++k) weight[1][k] *= inverse;

        for (int j = 0; j < count; ++j) {
          const auto strip = [&](int x, V columns) GRIDWARP_LAMBDA {
            Pack<V, C> sums{};
            for (int z = 0; z < (R == 3 ? footprint.taps[2] : 1); ++z) {
              const F* row = patch.plane(0) + windows.start[first + j] + z * patch.slice_stride + x;
              for (int y = 0; y < footprint.taps[1]; ++y, row += row_stride) {
                const V across =
                    broadcast<V>(R == 3 ? weight[1][y][j] * weight[2][z][j] : weight[1][y][j]);
                GRIDWARP_UNROLL
                for (int c = 0; c < C; ++c)
                  sums[c] = mul_add(across, load<V>(row + c * plane_stride), sums[c]);
              }
            }
            const V along =
                warp.profile((columns + windows.offset[0][first + j]) * footprint.inverse[0][0]);
            GRIDWARP_UNROLL
            for (int c = 0; c < C; ++c) sums[c] *= along;
            return sums;
          };
          Pack<V, C> sums = strip(0, first_columns);
          for (int x = kLanes<F>; x < footprint.taps[0]; x += kLanes<F>) {
            const Pack<V, C> more = strip(x, columns_from<F>(x, footprint.taps[0]));
            GRIDWARP_UNROLL
            for (int c = 0; c < C; ++c) sums[c] += more[c];
          }
          quads[j] = channel_sums<C>(sums);
        }
      });
}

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
  for_point_vectors<C>(windows.count, values,
                       [&](int first, int count, auto& quads) GRIDWARP_LAMBDA {
                         for (int j = 0; j < count; ++j) {
                           weights.find(windows, patch, first + j);
                           Pack<V, C> sums{};
                           weights.for_each([&](int32_t place, V weight) GRIDWARP_LAMBDA {
                             GRIDWARP_UNROLL
                             for (int c = 0; c < C; ++c)
                               sums[c] = mul_add(weight, load<V>(patch.plane(c) + place), sums[c]);
                           });
                           quads[j] = channel_sums<C>(sums) * weights.scale();
                         }
                       });
}

}  // namespace

template <class F>
void gather_windows(const Windows<F>& windows, const Patch<F>& patch, PointValues<F>& values) {
  const AntialiasedWarp<F>& warp = windows.warp;
  with_constant<1, 2, 3, 4>("channel count", patch.channels, [&]<int C>(Constant<C>) {
    if (warp.is_projective || warp.along >= 0 || !windows.footprint(0).is_diagonal) {
      return gather_by_weights<C>(windows, patch, values);
    }
    windows.coords.rank == 2 ? gather_separably<2, C>(windows, patch, values)
                             : gather_separably<3, C>(windows, patch, values);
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
