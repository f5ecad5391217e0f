// The gradient of the positions: each tap's dot product over channels, blended once at the end.
#include "cpu/loops/reading.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Blends the dot products of the vector of points from i into their gradient.
template <int R, int T, class F, class Dots>
GRIDWARP_INLINE void add_slopes(const Tile<F>& tile, int64_t i, const Dots& dots, bool is_first,
                                Positions<F>& gradient) {
  using V = Lanes<F>;
  const auto slopes = blend_slopes<R - 1, T, V>(
      [&](int a, int k) GRIDWARP_LAMBDA { return load<V>(tile.weight[a][k] + i); },
      [&](int a, int k) GRIDWARP_LAMBDA { return load<V>(tile.slope[a][k] + i); },
      [&](int tap) GRIDWARP_LAMBDA { return dots[tap]; });
  const auto alive = lanes_without<V>(tile.skipped.template lanes<V>(i));
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    const V slope = zero_unless(alive, slopes[a]);
    store(gradient.axis[a] + i, is_first ? slope : slope + load<V>(gradient.axis[a] + i));
  }
}

template <class S, int R, int T, int G, class F>
void differentiate_across_points(const TileWork<F>& work, Positions<F>& gradient) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  constexpr int kGroup = G > 0 ? G : 1;
  const Tile<F>& tile = work.tile;
  const Window& window = work.window;
  const Block<F> values = work.values;
  GRIDWARP_PATH("differentiate: across points");
  if (G > 1) GRIDWARP_PATH("differentiate: across points, whole pixels");
  assert(values.point_stride == 1 && work.points.begin == 0 && (G <= 1 || work.channels == G));
  const bool is_first = work.first_channel == 0;
  for (int c = 0; c < (G > 1 ? 1 : work.channels); ++c) {
    prefetch_patches<R, T>(static_cast<const S*>(work.pixels) + c * window.channel_stride, tile,
                           window);
  }
  for (uint64_t i = 0, count = tile.count; i < count; i += N) {
    Pack<V, power(T, R)> dots;
    for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA { dots[tap] = V{}; });
    if (tile.skipped.template lanes<V>(i) != kAllLanes<V>) [[likely]] {
      const auto offsets = load_offsets<N>(tile.offset + i);
      const S* plane = static_cast<const S*>(work.pixels);
      const F* grad = values.data + i;
      int left = work.channels;
      do {
        const auto rows = row_starts<R, T>(plane, window);
        Lookahead<R, T, S>(plane, window).request(offsets);
        Pack<V, kGroup> factors;
        GRIDWARP_UNROLL
        for (int g = 0; g < kGroup; ++g, grad += values.channel_stride) {
          prefetch(grad, 2 * kStreamAhead);
          factors[g] = load<V>(grad);
        }
        for_each_tap<R - 1, 1, T>([&](int row) GRIDWARP_LAMBDA {
          const auto taps = load_row<F, T, G>(rows[row], window, row, offsets);
          GRIDWARP_UNROLL
          for (int j = 0; j < T * kGroup; ++j) {
            V& dot = dots[row * T + j / kGroup];
            dot = mul_add(factors[j % kGroup], taps[j], dot);
          }
        });
        plane = displaced(plane, window.channel_stride);
      } while (G <= 1 && --left > 0);
    }
    add_slopes<R, T>(tile, i, dots, is_first, gradient);
  }
}

// Each tap's products with point i's gradient, summed over the channels that share a lane.
template <int R, int T, class S, class V, class F>
GRIDWARP_INLINE auto dot_channels(const PixelReader<R, T, S>& reader, int64_t i, const F* grad,
                                  MaskOf<V> is_new) {
  constexpr int N = kLanes<F>;
  // Cleared one by one, as GCC would use a slow string instruction for all of them.
  constexpr int kDots = 4 * ceil_div(power(T, R), 4);
  Pack<V, kDots> dots;
  GRIDWARP_UNROLL
  for (int tap = 0; tap < kDots; ++tap) dots[tap] = V{};
  reader.for_vectors(i, [&]<int K>(Constant<K>, int64_t c, const auto& read) GRIDWARP_LAMBDA {
    Pack<V, K> factors;
    GRIDWARP_UNROLL
    for (int k = 0; k < K; ++k) factors[k] = load<V>(grad + c + k * N);
    if (K == 1 && c % N != 0) factors[0] = zero_unless(is_new, factors[0]);
    for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA {
      const auto taps = read(tap);
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k) dots[tap] = mul_add(factors[k], taps[k], dots[tap]);
    });
  });
  return dots;
}

template <class S, int R, int T, class F>
void differentiate_across_channels(const TileWork<F>& work, Positions<F>& gradient) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  constexpr int kQuads = (power(T, R) + 3) / 4;
  const Tile<F>& tile = work.tile;
  const Block<F> values = work.values;
  GRIDWARP_PATH("differentiate: across channels");
  assert(values.channel_stride == 1 && work.window.channel_stride == 1);
  const PixelReader<R, T, S> reader(work);
  // An overlapping last step keeps only the channels that are new.
  const auto is_new = lane_numbers<V>() >= static_cast<F>(N - work.channels % N);
  for (int64_t i = 0, count = tile.count; i < count; i += N) {
    Vec<F, 4> sums[kQuads][N];
    for (int j = 0; j < N; ++j) {
      // Spare lanes repeat the last point.
      const int64_t point = smaller(i + j, count - 1);
      const auto dots = dot_channels<R, T, S, V>(reader, point, values.at(0, point), is_new);
      GRIDWARP_UNROLL
      for (int q = 0; q < kQuads; ++q) {
        sums[q][j] = sum_lanes(dots[4 * q], dots[4 * q + 1], dots[4 * q + 2], dots[4 * q + 3]);
      }
    }
    Pack<V, 4 * kQuads> dots;
    GRIDWARP_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      const auto quads = transposed_quads<V>(sums[q]);
      GRIDWARP_UNROLL
      for (int k = 0; k < 4; ++k) dots[4 * q + k] = quads[k];
    }
    add_slopes<R, T>(tile, i, dots, work.first_channel == 0, gradient);
  }
}

}  // namespace

template <class F>
Differentiate<F> choose_differentiate(const Sampling& s, const Image& input) {
  Differentiate<F> loop{};
  with_reading<F>(s, input,
                  [&]<class S, int R, int T, int G>(S, Constant<R>, Constant<T>, Constant<G>) {
                    if constexpr (std::is_integral_v<S> || !std::is_same_v<SumOf<S>, F>) {
                      no_instance("a gradient of dtype", static_cast<int>(input.dtype));
                    } else if constexpr (G == kAcrossChannels) {
                      loop = {differentiate_across_channels<S, R, T, F>, Across::channels};
                    } else {
                      loop = {differentiate_across_points<S, R, T, G, F>, Across::points};
                    }
                  });
  return loop;
}

template Differentiate<float> choose_differentiate(const Sampling&, const Image&);
template Differentiate<double> choose_differentiate(const Sampling&, const Image&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
