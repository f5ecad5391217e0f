#include "core/stencil.h"
#include "cpu/kernels.h"
#include "cpu/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// The product of point i's weights on the axes from `First` up.
template <int First, int R, int T, class V, class F>
GRIDWARP_INLINE V tap_product(const Tile<F>& tile, int i, int tap, V product) {
  GRIDWARP_UNROLL
  for (int a = R - 1; a >= First; --a) product *= tile.weight[a][digit_of<T>(tap, a - First)][i];
  return product;
}

// For planar sums: one update per row of a window.
template <int R, int T, class F>
void scatter_rows(const TileWork<F> work, const PointSet& omitted) {
  using Row = std::conditional_t<T == 1, F, Vec<F, T == 1 ? 2 : T>>;
  // Neighbouring points overlap in part, and a load cannot be forwarded from part of a recent
  // store. So neighbours are visited far apart.
  constexpr int kStride = T == 1 ? 1 : 8;
  const Tile<F>& tile = work.tile;
  const Window& window = work.window;
  const int channels = work.channels;
  const Block<F> values = work.values;
  const int count = tile.count;
  const bool omits = !omitted.empty();
  for (int phase = 0; phase < kStride; ++phase) {
    for (int i = phase; i < count; i += kStride) {
      if (omits && omitted.has(i)) continue;
      Row along_x;
      if constexpr (T == 1) {
        along_x = tile.weight[0][0][i];
      } else {
        along_x = generate<Row>([&](int k) GRIDWARP_LAMBDA { return tile.weight[0][k][i]; });
      }
      Pack<Row, power(T, R - 1)> weights;
      for_each_tap<R - 1, 1, T>(
          [&](int row) GRIDWARP_LAMBDA { weights[row] = tap_product<1, R, T>(tile, i, row, along_x); });
      F* first = static_cast<F*>(work.pixels) + tile.offset[i];
      for (int c = 0; c < channels; ++c, first += window.channel_stride) {
        const Row value = splat<Row>(values.at(c, 0)[i]);
        for_each_tap<R - 1, 1, T>([&](int row) GRIDWARP_LAMBDA {
          F* sum = first + window.tap[row * T];
          store(sum, mul_add(weights[row], value, load<Row>(sum)));
        });
      }
    }
  }
}

// For channels-last sums, and with Vectors false for any layout: one update per tap.
template <int R, int T, bool Vectors, class F>
void scatter_taps(const TileWork<F> work, const PointSet& omitted) {
  const Tile<F>& tile = work.tile;
  const Window& window = work.window;
  const int channels = work.channels;
  const Block<F> values = work.values;
  F* image = static_cast<F*>(work.pixels);
  for (int i = 0; i < tile.count; ++i) {
    if (Vectors && tile.scattered && i + kPrefetchDistance < tile.count) {
      prefetch_window<R, T>(image + tile.offset[i + kPrefetchDistance], window, channels);
    }
    if (omitted.has(i)) continue;
    F* first = image + tile.offset[i];
    Pack<F, power(T, R)> weights;
    for_each_tap<R - 1, 0, T>(
        [&](int tap) GRIDWARP_LAMBDA { weights[tap] = tap_product<0, R, T>(tile, i, tap, F{1}); });
    int c = 0;
    const auto add_channels = [&]<class V>(V) GRIDWARP_LAMBDA {
      constexpr int N = sizeof(V) / sizeof(F);
      for (; c + N <= channels; c += N) {
        const V value = load<V>(values.at(0, i) + c);
        F* channel = first + (Vectors ? c : c * window.channel_stride);
        for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA {
          F* sum = channel + window.tap[tap];
          store(sum, mul_add(splat<V>(weights[tap]), value, load<V>(sum)));
        });
      }
    };
    if constexpr (Vectors) add_channels(Lanes<F>{});
    if constexpr (Vectors && kLanes<F> > 4) add_channels(Vec<F, 4>{});
    add_channels(F{});
  }
}

}  // namespace

template <class F>
Scatter<F> choose_scatter(const Sampling& s, const Image& sums) {
  Scatter<F> kernel{};
  with_stencil_shape<1, 2, 4>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
    if (sums.stride[0] == 1 && s.size[0] >= T) {
      kernel = {scatter_rows<R, T, F>, Across::points};
    } else if (sums.channel_stride == 1) {
      kernel = {scatter_taps<R, T, true, F>, Across::channels};
    } else {
      kernel = {scatter_taps<R, T, false, F>, Across::channels};
    }
  });
  return kernel;
}

template Scatter<float> choose_scatter(const Sampling&, const Image&);
template Scatter<double> choose_scatter(const Sampling&, const Image&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
