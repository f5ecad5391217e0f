// The forward pass of every filter but nearest: the weighted sum of each point's window.
#include "cpu/loops/reading.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class S, int R, int T, int G, class F>
__attribute__((noinline)) void gather_plane(const Tile<F>& tile, const Window& window,
                                            const S* plane, F* out, int64_t out_stride) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  constexpr int kGroup = G > 0 ? G : 1;
  const auto rows = row_starts<R, T>(plane, window);
  const Lookahead<R, T, S> lookahead(plane, window);
  for (uint64_t i = 0, count = tile.count; i < count; i += N) {
    Pack<V, kGroup> sums{};
    if (tile.skipped.template lanes<V>(i) != kAllLanes<V>) [[likely]] {
      const auto offsets = load_offsets<N>(tile.offset + i);
      lookahead.request(offsets);
      const auto weight = [&](int a, int k)
                              GRIDWARP_LAMBDA { return load<V>(tile.weight[a][k] + i); };
      sums = blend<R - 1, 1, T, V, kGroup>(weight, [&](int row) GRIDWARP_LAMBDA {
        const auto taps = load_row<F, T, G>(rows[row], window, row, offsets);
        return blend<0, 0, T, V, kGroup>(weight, [&](int k) GRIDWARP_LAMBDA {
          Pack<V, kGroup> pixel;
          GRIDWARP_UNROLL
          for (int g = 0; g < kGroup; ++g) pixel[g] = taps[k * kGroup + g];
          return pixel;
        });
      });
    }
    GRIDWARP_UNROLL
    for (int g = 0; g < kGroup; ++g) {
      prefetch(out + g * out_stride + i, kStreamAhead);
      store(out + g * out_stride + i, sums[g]);
    }
  }
}

// Zeroes the skipped points of vectors that also have others. The gather zeroes whole vectors.
template <class F>
__attribute__((noinline)) void zero_points(const PointSet& points, int count,
                                           const Block<F>& values, int channels,
                                           bool are_scattered) {
  using V = Lanes<F>;
  if (are_scattered && channels == 1) {
    // No branch could foresee which vectors have any.
    for (int i = 0; i < count; i += kLanes<F>) {
      F* own = values.data + i;
      store(own, zero_unless(lanes_without<V>(points.lanes<V>(i)), load<V>(own)));
    }
    return;
  }
  points.template for_vectors<V>(count, [&](int i, uint32_t lanes) GRIDWARP_LAMBDA {
    if (lanes == kAllLanes<V>) return;
    for (int c = 0; c < channels; ++c) {
      store(values.at(c, 0) + i,
            zero_unless(lanes_without<V>(lanes), load<V>(values.at(c, 0) + i)));
    }
  });
}

template <class S, int R, int T, int G, class F>
void gather_across_points(const TileWork<F>& work) {
  GRIDWARP_PATH("gather: across points");
  if (G > 1) GRIDWARP_PATH("gather: across points, whole pixels");
  assert(work.values.point_stride == 1 && work.points.begin == 0 && (G <= 1 || work.channels == G));
  for (int c = 0; c < (G > 1 ? 1 : work.channels); ++c) {
    const S* plane = static_cast<const S*>(work.pixels) + c * work.window.channel_stride;
    prefetch_patches<R, T>(plane, work.tile, work.window);
    gather_plane<S, R, T, G>(work.tile, work.window, plane, work.values.at(c, 0),
                             work.values.channel_stride);
  }
  zero_points(work.tile.skipped, work.tile.count, work.values, work.channels,
              work.window.scattered);
}

template <class S, int R, int T, class F>
void gather_across_channels(const TileWork<F>& work) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  const Tile<F>& tile = work.tile;
  const Block<F> values = work.values;
  const int64_t channels = work.channels;
  GRIDWARP_PATH("gather: across channels");
  assert(values.channel_stride == 1 && work.window.channel_stride == 1);
  const PixelReader<R, T, S> reader(work);
  F* out = values.data;
  for (int64_t i = work.points.begin, end = work.points.end; i < end;
       ++i, out += values.point_stride) {
    const auto weights = broadcast_taps<R, T>(tile.weight, i);
    reader.for_vectors(i, [&]<int K>(Constant<K>, int64_t c, const auto& read) GRIDWARP_LAMBDA {
      const auto sums = blend<R - 1, 0, T, V, K>(weights, read);
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k) store(out + c + k * N, sums[k]);
    });
  }
  tile.skipped.for_each(work.points, [&](int i) {
    F* pixel = values.at(0, i - work.points.begin);
    for (int64_t c = 0; c < channels; c += N) store(pixel + smaller(c, channels - N), V{});
  });
}

}  // namespace

template <class F>
Gather<F> choose_gather(const Sampling& s, const Image& input) {
  if constexpr (std::is_same_v<F, float>) {
    if (s.filter.taps == 1) return choose_copy(s, input);
  }
  Gather<F> loop{};
  with_reading<F>(s, input,
                  [&]<class S, int R, int T, int G>(S, Constant<R>, Constant<T>, Constant<G>) {
                    if constexpr (G == kAcrossChannels) {
                      loop = {gather_across_channels<S, R, T, F>, Across::channels};
                    } else {
                      loop = {gather_across_points<S, R, T, G, F>, Across::points};
                    }
                  });
  return loop;
}

template Gather<float> choose_gather(const Sampling&, const Image&);
template Gather<double> choose_gather(const Sampling&, const Image&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
