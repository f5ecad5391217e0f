// The gradient of the positions: each tap's dot product over channels, blended once at the end.
#include "core/stencil.h"
#include "cpu/kernels.h"
#include "cpu/rows.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class S, int R, int T, int G, class F>
void differentiate_across_points(const TileWork<F> work, Positions<F>& gradient) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  constexpr int kGroup = G > 0 ? G : 1;
  const Tile<F>& tile = work.tile;
  const Window& window = work.window;
  const int channels = work.channels;
  const Block<F> values = work.values;
  for (int i = 0; i < tile.count; i += N) {
    const uint32_t skipped = tile.skipped.template lanes<V>(i);
    if (skipped == kAllLanes<V>) continue;
    const auto offsets = load_offsets<N>(tile.offset + i);
    Pack<V, power(T, R)> dots;
    for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA { dots[tap] = V{}; });
    for (int c = 0; c < (G > 1 ? 1 : channels); ++c) {
      const S* plane = static_cast<const S*>(work.pixels) + c * window.channel_stride;
      prefetch_rows<R, T, N>(plane, tile, window, i);
      prefetch(values.at(c, 0) + i, kStreamAhead);
      for_each_tap<R - 1, 1, T>([&](int row) GRIDWARP_LAMBDA {
        const auto taps = load_row<S, T, G>(plane, window, row, offsets);
        GRIDWARP_UNROLL
        for (int j = 0; j < T * kGroup; ++j) {
          V& dot = dots[row * T + j / kGroup];
          dot = mul_add(load<V>(values.at(c + j % kGroup, 0) + i), taps[j], dot);
        }
      });
    }
    const auto slopes = blend_slopes<R - 1, T, V>(
        [&](int a, int k) GRIDWARP_LAMBDA { return load<V>(tile.weight[a][k] + i); },
        [&](int a, int k) GRIDWARP_LAMBDA { return load<V>(tile.slope[a][k] + i); },
        [&](int tap) GRIDWARP_LAMBDA { return dots[tap]; });
    const auto alive = lanes_without<V>(skipped);
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      store(gradient.axis[a] + i, load<V>(gradient.axis[a] + i) + zero_unless(alive, slopes[a]));
    }
  }
}

template <class S, int R, int T, class F>
void differentiate_across_channels(const TileWork<F> work, Positions<F>& gradient) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  const Tile<F>& tile = work.tile;
  const Window& window = work.window;
  const int channels = work.channels;
  const Block<F> values = work.values;
  const S* image = static_cast<const S*>(work.pixels);
  // The first vector keeps only the channels that the whole vectors after it leave out.
  const int remainder = (channels - 1) % N + 1;
  const auto leading = lane_numbers<V>() < static_cast<F>(remainder);
  for (int i = 0; i < tile.count; ++i) {
    prefetch_pixels<R, T>(image, tile, window, channels, i);
    if (tile.skipped.has(i)) continue;
    const S* first = image + tile.offset[i];
    const F* grad = values.at(0, i);
    Pack<V, power(T, R)> dots;
    const V leading_grad = zero_unless(leading, load<V>(grad));
    for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA {
      dots[tap] = leading_grad * load<V>(first + window.tap[tap]);
    });
    for (int c = remainder; c < channels; c += N) {
      for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA {
        dots[tap] = mul_add(load<V>(grad + c), load<V>(first + c + window.tap[tap]), dots[tap]);
      });
    }
    const auto slopes = blend_slopes<R - 1, T, V>(
        broadcast_taps<R, T>(tile.weight, i), broadcast_taps<R, T>(tile.slope, i),
        [&](int tap) GRIDWARP_LAMBDA { return dots[tap]; });
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) gradient.axis[a][i] += sum_lanes(slopes[a]);
  }
}

}  // namespace

template <class F>
Differentiate<F> choose_differentiate(const Sampling& s, const Image& input) {
  Differentiate<F> kernel{};
  with_float(input.dtype, [&]<class S>(S) {
    if constexpr (std::is_same_v<SumOf<S>, F>) {
      with_stencil_shape<2, 4>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
        if (has_channel_vectors<F>(s, input)) {
          kernel = {differentiate_across_channels<S, R, T, F>, Across::channels};
          return;
        }
        with_pixel_group<S, R, T>(s, input, [&](auto group) {
          kernel = {differentiate_across_points<S, R, T, group, F>, Across::points};
        });
      });
    }
  });
  return kernel;
}

template Differentiate<float> choose_differentiate(const Sampling&, const Image&);
template Differentiate<double> choose_differentiate(const Sampling&, const Image&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
