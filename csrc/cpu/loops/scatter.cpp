// The gradient of the image: adds each point's values, weighted, to the pixels of its window. No
// other thread writes those pixels; see Note [Ownership].
#include <bit>

#include "core/paths.h"
#include "cpu/loops/across_channels.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// The product of point i's weights on the axes from `First` up.
template <int First, int R, int T, class V, class F>
GRIDWARP_INLINE V tap_product(const Tile<F>& tile, int i, int tap, V product) {
  if constexpr (T == 1) return product;  // nearest stores no weights
  GRIDWARP_UNROLL
  for (int a = R - 1; a >= First; --a) product *= tile.weight[a][digit_of<T>(tap, a - First)][i];
  return product;
}

// Neighbouring points overlap in part, and a load cannot be forwarded from part of a recent store.
// So the two planar loops visit neighbours far apart in time.

// terms[k][v] has the terms of lanes k, k + 4 and so on of vector v.
template <class F>
struct Quads {
  alignas(kCacheLine) F terms[4][kTilePoints / kLanes<F> + 1][kLanes<F>];
};

// For planar linear sums: works out a quad of terms per point in vectors, then adds each quad to
// the two pairs of pixels that it belongs to.
template <int R, class F>
void scatter_quads(const TileWork<F>& work, const PointSet& omitted) {
  using V = Lanes<F>;
  using Pair = Vec<F, 2>;
  constexpr int N = kLanes<F>;
  const Tile<F>& tile = work.tile;
  const Window& window = work.window;
  GRIDWARP_PATH("scatter: quads");
  if (window.crowded) GRIDWARP_PATH("scatter: quads of crowded points");
  assert(window.stride[0] == 1 && work.values.point_stride == 1);
  int live[kTilePoints / N];
  int vectors = 0;
  // Where even successive vectors overlap, they are taken from the quarters of the tile in turn.
  const int run = window.crowded ? kTilePoints / 4 : kTilePoints;
  for (int first = 0; first < smaller(run, tile.count); first += N) {
    for (int i = first; i < tile.count; i += run) {
      if (omitted.lanes<V>(i) != kAllLanes<V>) live[vectors++] = i;
    }
  }
  auto& quads = make_for_thread<Quads<F>>().terms;

  for (int job = 0; job < work.channels * (R - 1); ++job) {
    const int c = job / (R - 1);
    const int z = job % (R - 1);
    F* plane = static_cast<F*>(work.pixels) + c * window.channel_stride;
    const F* values = work.values.at(c, 0);
    for (int v = 0; v < vectors; ++v) {
      const int i = live[v];
      const auto weight = [&](int a, int k)
                              GRIDWARP_LAMBDA { return load<V>(tile.weight[a][k] + i); };
      prefetch(plane + tile.offset[i], window.ahead[z]);
      prefetch(values + i, kStreamAhead);
      V value = zero_unless(lanes_without<V>(omitted.lanes<V>(i)), load<V>(values + i));
      if (R == 3) value *= weight(2, z);
      const V upper = value * weight(1, 0);
      const V lower = value * weight(1, 1);
      const auto terms = interleave_quads(Pack<V, 4>{upper * weight(0, 0), upper * weight(0, 1),
                                                     lower * weight(0, 0), lower * weight(0, 1)});
      GRIDWARP_UNROLL
      for (int k = 0; k < 4; ++k) store(quads[k][v], terms[k]);
    }
    F* upper = plane + window.tap[4 * z];
    F* lower = plane + window.tap[4 * z + 2];
    for (int k = 0; k < 4; ++k) {
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) {
        const int32_t* offsets = tile.offset + k + live[v];
        GRIDWARP_UNROLL
        for (int lane = 0; lane < N; lane += 4) {
          const int64_t offset = offsets[lane];
          const auto address = [&](int row)
                                   GRIDWARP_LAMBDA { return (row == 0 ? upper : lower) + offset; };
          const auto sums =
              load<Vec<F, 4>>(quads[k][v] + lane) + load_pieces<Vec<F, 4>, sizeof(Pair)>(address);
          // In an image of one row the two coincide, and the upper has the term.
          store_lanes(address(1), slice<2, 2>(sums));
          store_lanes(address(0), slice<0, 2>(sums));
        }
      }
    }
  }
}

// For nearest sums, unless pixels are wide.
template <class F>
void scatter_nearest(const TileWork<F>& work, const PointSet& omitted) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  const Tile<F>& tile = work.tile;
  const int64_t ahead = work.window.ahead[1];
  const int64_t channel_stride = work.window.channel_stride;
  const Block<F> values = work.values;
  const int channels = work.channels;
  GRIDWARP_PATH("scatter: nearest");
  assert(values.point_stride == 1);
  F* image = static_cast<F*>(work.pixels);
  for (uint64_t i = 0, count = tile.count; i < count; i += N) {
    const uint32_t lanes = omitted.lanes<V>(i);
    if (lanes == kAllLanes<V>) continue;
    // Repeated sums to one pixel wait for each other, so the channels alternate.
    for (int c = 0; c < channels; ++c) {
      F* plane = opaque(image + c * channel_stride);
      const int32_t* offsets = opaque(tile.offset + i);
      prefetch(plane + offsets[0], ahead);
      prefetch(values.at(c, 0) + i, kStreamAhead);
      F terms[N];
      store(terms, zero_unless(lanes_without<V>(lanes), load<V>(values.at(c, 0) + i)));
      const F* term = opaque(&terms[0]);
      GRIDWARP_UNROLL
      for (int j = 0; j < N; ++j) plane[offsets[j]] += term[j];
    }
  }
}

// For other planar sums: one update per row of a window, from tap First on. A vector has a power of
// two of lanes, so the taps that are left over get another pass.
template <int R, int T, class F, int First = 0>
void scatter_rows(const TileWork<F>& work, const PointSet& omitted) {
  constexpr int kCount = std::bit_floor(unsigned{T - First});
  using Row = Vec<F, kCount>;
  constexpr int kStride = 8;
  const Tile<F>& tile = work.tile;
  const Window& window = work.window;
  const int channels = work.channels;
  const Block<F> values = work.values;
  const int count = tile.count;
  GRIDWARP_PATH("scatter: rows");
  assert(window.stride[0] == 1 && values.point_stride == 1);
  const bool omits = !omitted.empty();
  for (int phase = 0; phase < kStride; ++phase) {
    for (int i = phase; i < count; i += kStride) {
      if (omits && omitted.has(i)) continue;
      const Row along_x =
          generate<Row>([&](int k) GRIDWARP_LAMBDA { return tile.weight[0][First + k][i]; });
      Pack<Row, power(T, R - 1)> weights;
      for_each_tap<R - 1, 1, T>([&](int row) GRIDWARP_LAMBDA {
        weights[row] = tap_product<1, R, T>(tile, i, row, along_x);
      });
      F* first = static_cast<F*>(work.pixels) + tile.offset[i] + First;
      for (int c = 0; c < channels; ++c, first += window.channel_stride) {
        if (phase % 4 == 0) prefetch(first, window.ahead[1]);
        const Row value = broadcast<Row>(values.at(c, 0)[i]);
        for_each_tap<R - 1, 1, T>([&](int row) GRIDWARP_LAMBDA {
          F* sum = first + window.tap[row * T];
          store(sum, mul_add(weights[row], value, load<Row>(sum)));
        });
      }
    }
  }
  if constexpr (First + kCount < T) scatter_rows<R, T, F, First + kCount>(work, omitted);
}

// For channels-last sums, and with Vectors false for any layout: one update per tap.
template <int R, int T, bool Vectors, class F>
void scatter_taps(const TileWork<F>& work, const PointSet& omitted) {
  const Tile<F>& tile = work.tile;
  const Window& window = work.window;
  const int channels = work.channels;
  const Block<F> values = work.values;
  if (Vectors) GRIDWARP_PATH("scatter: taps across channels");
  if (!Vectors) GRIDWARP_PATH("scatter: one tap and channel at a time");
  assert(!Vectors || window.channel_stride == 1);
  const PixelReader<R, T, F> reader(work);
  for (int i = 0; i < tile.count; ++i) {
    if constexpr (Vectors) reader.look_ahead(i);
    if (omitted.has(i)) continue;
    const int64_t first = tile.offset[i];
    Pack<F, power(T, R)> weights;
    for_each_tap<R - 1, 0, T>(
        [&](int tap) GRIDWARP_LAMBDA { weights[tap] = tap_product<0, R, T>(tile, i, tap, F{1}); });
    int c = 0;
    const auto add_channels = [&]<class V>(V) GRIDWARP_LAMBDA {
      constexpr int N = kCountIn<V>;
      for (; c + N <= channels; c += N) {
        const V value = load<V>(values.at(0, i) + c);
        const int64_t at = first + (Vectors ? c : c * window.channel_stride);
        for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA {
          F* sum = reader.tap(tap) + at;
          store(sum, mul_add(broadcast<V>(weights[tap]), value, load<V>(sum)));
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
  Scatter<F> loop{};
  with_rank_and_taps<1>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
    if (T == 1 && !has_channel_vectors<F>(s, sums)) {
      loop = {scatter_nearest<F>, Across::points};
    } else if (T > 1 && sums.stride[0] == 1 && s.size[0] >= T) {
      if constexpr (T == 2 && R > 1) {
        loop = {scatter_quads<R, F>, Across::points};
      } else if constexpr (T > 1) {
        loop = {scatter_rows<R, T, F>, Across::points};
      }
    } else if (sums.channel_stride == 1) {
      loop = {scatter_taps<R, T, true, F>, Across::channels};
    } else {
      loop = {scatter_taps<R, T, false, F>, Across::channels};
    }
  });
  return loop;
}

template Scatter<float> choose_scatter(const Sampling&, const Image&);
template Scatter<double> choose_scatter(const Sampling&, const Image&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
