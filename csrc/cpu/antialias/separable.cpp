// Windows whose weights are a product over the axes. Each column is summed first, then weighed, and
// the columns are added in the order of channel_sums().
#include "core/paths.h"
#include "cpu/antialias/tap_loops.h"
#include "cpu/simd/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// The weights along each axis, for a vector of points.
template <class F>
struct AxisTaps {
  static constexpr int kMostTaps = kMaxTaps * kMostShrink + 2;
  Lanes<F> weight[kMaxRank][kMostTaps];
};

// One point's weights.
template <class F>
struct PointTaps {
  const AxisTaps<F>& axes;
  int lane;
  const int32_t* count;

  // Calls body(offset, weight) for each row.
  template <int R, class Body>
  GRIDWARP_INLINE void for_rows(int64_t row_stride, int64_t slice_stride, const Body& body) const {
    for (int z = 0; z < (R == 3 ? count[2] : 1); ++z) {
      int y = 0;
      do {
        const F weight = axes.weight[1][y][lane];
        body(z * slice_stride + y * row_stride,
             broadcast<Lanes<F>>(R == 3 ? weight * axes.weight[2][z][lane] : weight));
      } while (++y < count[1]);
    }
  }
};

// From a window to that of the same point of the next tile, roughly.
template <class F>
int64_t to_next_tile(const Windows<F>& windows) {
  return windows.start[windows.points.size[0] - 1] - windows.start[0];
}

// sum(start, taps, weigh) gives the channels of one point, where weigh(columns) gives the weights
// of those columns.
template <int R, int C, class F, class Sum>
GRIDWARP_INLINE void gather_points(const Windows<F>& windows, PointValues<F>& values,
                                   const Sum& sum) {
  using V = Lanes<F>;
  const Footprint<F> footprint = windows.footprint(0);
  const auto weigh = [&, code = windows.warp.filter_code, cubic_a = windows.warp.cubic_a](
                         int a, V distance) GRIDWARP_LAMBDA {
    return filter_profile(code, distance * footprint.inverse[a][a], cubic_a);
  };
  auto& axes = make_for_thread<AxisTaps<F>>();
  for (int first = 0, end = windows.count; first < end; first += kLanes<F>) {
    V total = broadcast<V>(1);
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const V offset = load<V>(windows.offset[a] + first);
      V tap{};
      V along{};
      for (int k = 0; k < footprint.taps[a]; ++k, tap += 1)
        along += axes.weight[a][k] = weigh(a, offset + tap);
      total *= along;
    }
    Vec<F, 4> quads[kLanes<F>];
    for (int j = 0; j < kLanes<F>; ++j) {
      const V offset = broadcast<V>(windows.offset[0][first + j]);
      quads[j] = sum(windows.start[first + j], PointTaps<F>{axes, j, footprint.taps},
                     [&](V columns) GRIDWARP_LAMBDA { return weigh(0, columns + offset); });
    }
    store_points<C, F>(quads, 1 / total, first, values);
  }
}

template <int R, int C, class F, class S>
void gather_planes(const Windows<F>& windows, const S* planes, int64_t row_stride,
                   int64_t slice_stride, int64_t plane_stride, PointValues<F>& values) {
  using V = Lanes<F>;
  const int width = windows.footprint(0).taps[0];
  const V first_columns = columns_from<F>(0, width);
  const int64_t ahead = to_next_tile(windows);
  gather_points<R, C>(
      windows, values, [&](int32_t start, PointTaps<F> taps, const auto& weigh) GRIDWARP_LAMBDA {
        const auto strip = [&](int x, V columns) GRIDWARP_LAMBDA {
          Pack<V, C> sums{};
          taps.template for_rows<R>(
              row_stride, slice_stride, [&](int64_t row, V weight) GRIDWARP_LAMBDA {
                GRIDWARP_UNROLL
                for (int c = 0; c < C; ++c)
                  sums[c] = mul_add(weight, load<V>(planes + start + x + row + c * plane_stride),
                                    sums[c]);
              });
          const V weights = weigh(columns);
          GRIDWARP_UNROLL
          for (int c = 0; c < C; ++c) sums[c] *= weights;
          return sums;
        };
        // A patch is in the cache already.
        GRIDWARP_UNROLL
        for (int c = 0; c < C && !std::is_same_v<S, F>; ++c)
          prefetch(planes + start + c * plane_stride, ahead);
        Pack<V, C> sums = strip(0, first_columns);
        for (int x = kLanes<F>; x < width; x += kLanes<F>) {
          const Pack<V, C> more = strip(x, columns_from<F>(x, width));
          GRIDWARP_UNROLL
          for (int c = 0; c < C; ++c) sums[c] += more[c];
        }
        return channel_sums<C>(sums);
      });
}

#ifdef __AVX2__
// Windows of up to 2 * Pairs pixels of three bytes. A vector holds the channels of two pixels.
template <int Pairs>
void gather_rgb(const Windows<float>& windows, const uint8_t* pixels, int64_t row_stride,
                PointValues<float>& values) {
  using V = Lanes<float>;
  using Indices = Vec<int32_t, 8>;
  GRIDWARP_PATH("avx2 antialias: RGB bytes");
  const V columns = columns_from<float>(0, windows.footprint(0).taps[0]);
  // Each lane takes one of the first six bytes, and zeros above it.
  const Indices bytes_of_pair = Indices{0, 1, 2, 2, 3, 4, 5, 5} | static_cast<int32_t>(0x80808000U);
  const int64_t ahead = to_next_tile(windows);
  gather_points<2, 3>(
      windows, values,
      [&](int32_t start, PointTaps<float> taps, const auto& weigh) GRIDWARP_LAMBDA {
        prefetch(pixels + start, ahead);
        Pack<V, Pairs> sums{};
        taps.for_rows<2>(row_stride, 0, [&](int64_t row, V weight) GRIDWARP_LAMBDA {
          GRIDWARP_UNROLL
          for (int k = 0; k < Pairs; ++k) {
            const __m256i pair =
                _mm256_set1_epi64x(load_bytes<int64_t>(pixels + start + row + 6 * k));
            const __m256i lanes = _mm256_shuffle_epi8(pair, bit_cast<__m256i>(bytes_of_pair));
            sums[k] = mul_add(weight, convert<float>(bit_cast<Indices>(lanes)), sums[k]);
          }
        });
        const V weights = weigh(columns);
        GRIDWARP_UNROLL
        for (int k = 0; k < Pairs; ++k) {
          sums[k] *= _mm256_permutevar8x32_ps(
              weights, bit_cast<__m256i>(Indices{0, 0, 0, 0, 1, 1, 1, 1} + 2 * k));
        }
        const auto near = fold_to<4>(sums[0] + sums[1]);
        if constexpr (Pairs == 2) return near;
        if constexpr (Pairs == 3) return near + fold_to<4>(sums[2]);
        if constexpr (Pairs == 4) return near + fold_to<4>(sums[2] + sums[3]);
      });
}
#endif

}  // namespace

template <class F>
void gather_separably(const Windows<F>& windows, const Patch<F>& patch, PointValues<F>& values) {
  GRIDWARP_PATH("antialias: separable");
  with_constant<1, 2, 3, 4>("channel count", patch.channels, [&]<int C>(Constant<C>) {
    with_constant<2, 3>("rank", windows.coords.rank, [&]<int R>(Constant<R>) {
      gather_planes<R, C>(windows, patch.plane(0), patch.row_stride, patch.slice_stride,
                          patch.plane_stride, values);
    });
  });
}

bool gather_in_place(Windows<float>& windows, const Image& planes, int channels,
                     PointValues<float>& values) {
  const Box& box = windows.patch;
  const int width = windows.footprint(0).taps[0];
  // Wider windows would convert each pixel too often, and vectors read on past a row's last tap.
  const bool suits = windows.coords.rank == 2 && planes.dtype == DType::u8 && width <= 8 &&
                     box.first[0] >= 0 &&
                     box.first[0] + box.size[0] + kLanes<float> <= windows.warp.axes[0].size &&
                     box.first[1] >= 0 && box.first[1] + box.size[1] <= windows.warp.axes[1].size &&
                     (box.size[1] + 1) * planes.stride[1] <= INT32_MAX / 2;
  if (!suits) return false;
  const uint8_t* corner = static_cast<const uint8_t*>(planes.data) +
                          box.first[0] * planes.stride[0] + box.first[1] * planes.stride[1];
#ifdef __AVX2__
  if (channels == 3 && planes.channel_stride == 1 && planes.stride[0] == 3) {
    windows.find_starts(planes.stride);
    with_constant<2, 3, 4>("pairs", larger((width + 1) / 2, 2), [&](auto pairs) {
      gather_rgb<pairs>(windows, corner, planes.stride[1], values);
    });
    return true;
  }
#endif
  if (planes.stride[0] != 1) return false;
  GRIDWARP_PATH("antialias: planes of bytes");
  windows.find_starts(planes.stride);
  with_constant<1, 2, 3, 4>("channel count", channels, [&]<int C>(Constant<C>) {
    gather_planes<2, C>(windows, corner, planes.stride[1], 0, planes.channel_stride, values);
  });
  return true;
}

template void gather_separably(const Windows<float>&, const Patch<float>&, PointValues<float>&);
template void gather_separably(const Windows<double>&, const Patch<double>&, PointValues<double>&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
