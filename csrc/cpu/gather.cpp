#include "core/stencil.h"
#include "cpu/kernels.h"
#include "cpu/rows.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class S, int R, int T, int G, class F>
__attribute__((noinline)) void gather_plane(const Tile<F>& tile, const Window& window,
                                            const S* plane, Block<F> values) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  constexpr int kGroup = G > 0 ? G : 1;
  for (int64_t i = 0; i < tile.count; i += N) {
    const uint32_t skipped = tile.skipped.template lanes<V>(i);
    Pack<V, kGroup> sums{};
    if (skipped != kAllLanes<V>) [[likely]] {
      prefetch_rows<R, T, N>(plane, tile, window, i);
      const auto offsets = load_offsets<N>(tile.offset + i);
      const auto weight = [&](int a, int k)
                              GRIDWARP_LAMBDA { return load<V>(tile.weight[a][k] + i); };
      sums = blend<R - 1, 1, T, V, kGroup>(weight, [&](int row) GRIDWARP_LAMBDA {
        const auto taps = load_row<S, T, G>(plane, window, row, offsets);
        return blend<0, 0, T, V, kGroup>(weight, [&](int k) GRIDWARP_LAMBDA {
          Pack<V, kGroup> pixel;
          GRIDWARP_UNROLL
          for (int g = 0; g < kGroup; ++g) pixel[g] = taps[k * kGroup + g];
          return pixel;
        });
      });
      if (skipped != 0) [[unlikely]] {
        GRIDWARP_UNROLL
        for (int g = 0; g < kGroup; ++g) sums[g] = zero_unless(lanes_without<V>(skipped), sums[g]);
      }
    }
    GRIDWARP_UNROLL
    for (int g = 0; g < kGroup; ++g) {
      prefetch(values.at(g, 0) + i, kStreamAhead);
      store(values.at(g, 0) + i, sums[g]);
    }
  }
}

template <class S, int R, int T, int G, class F>
void gather_across_points(const TileWork<F> work) {
  for (int c = 0; c < (G > 1 ? 1 : work.channels); ++c) {
    const S* plane = static_cast<const S*>(work.pixels) + c * work.window.channel_stride;
    gather_plane<S, R, T, G>(work.tile, work.window, plane, work.values.from(c, 0));
  }
}

template <class S, int R, int T, class F>
void gather_across_channels(const TileWork<F> work) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  const Tile<F>& tile = work.tile;
  const Window& window = work.window;
  const int channels = work.channels;
  const Block<F> values = work.values;
  const S* image = static_cast<const S*>(work.pixels);
  for (int i = 0; i < tile.count; ++i) {
    prefetch_pixels<R, T>(image, tile, window, channels, i);
    F* out = values.at(0, i);
    if (tile.skipped.has(i)) {
      for (int c = 0; c < channels; c += N) store(out + smaller(c, channels - N), V{});
      continue;
    }
    const auto weights = broadcast_taps<R, T>(tile.weight, i);
    const S* first = image + tile.offset[i];
    for (int next = 0; next < channels; next += N) {
      const int c = smaller(next, channels - N);
      store(out + c, blend<R - 1, 0, T, V, 1>(weights, [&](int tap) GRIDWARP_LAMBDA {
              return Pack<V, 1>{load<V>(first + c + window.tap[tap])};
            })[0]);
    }
  }
}

}  // namespace

template <class F>
Gather<F> choose_gather(const Sampling& s, const Image& input) {
  Gather<F> kernel{};
  with_element(input.dtype, [&]<class S>(S) {
    if constexpr (std::is_same_v<SumOf<S>, F>) {
      with_stencil_shape<2, 4>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
        if (has_channel_vectors<F>(s, input)) {
          kernel = {gather_across_channels<S, R, T, F>, Across::channels};
          return;
        }
        with_pixel_group<S, R, T>(s, input, [&](auto group) {
          kernel = {gather_across_points<S, R, T, group, F>, Across::points};
        });
      });
    }
  });
  return kernel;
}

template Gather<float> choose_gather(const Sampling&, const Image&);
template Gather<double> choose_gather(const Sampling&, const Image&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
