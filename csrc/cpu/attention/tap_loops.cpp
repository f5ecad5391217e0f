#include "cpu/attention/tap_loops.h"

#include <cassert>

#include "core/paths.h"
#include "cpu/simd/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Where a tap's channels are. Dropped taps go to a spare pixel, since a branch would be hard to
// predict: on a coarse level, many points reach past the edge.
template <class S>
class TapAddresses {
 public:
  GRIDWARP_INLINE TapAddresses(const View& pixels, int64_t first_pixel, void* spare)
      : first_(displaced(static_cast<const S*>(pixels.data), -first_pixel * pixels.point_stride)),
        spare_(static_cast<const S*>(spare)),
        stride_(pixels.point_stride) {}

  GRIDWARP_INLINE S* of(int32_t pixel) const {
    const S* inside = opaque(displaced(first_, pixel * stride_));
    return const_cast<S*>(
        opaque(__builtin_expect_with_probability(pixel == kDropped, 1, 0.5) ? spare_ : inside));
  }

  GRIDWARP_INLINE TapAddresses from_channel(int64_t c) const {
    TapAddresses moved = *this;
    moved.first_ = displaced(first_, c);
    return moved;
  }

 private:
  const S *first_, *spare_;
  int64_t stride_;
};

// Calls body(V{}, Constant<K>, c) for steps of K vectors or scalars that cover the channels.
template <class F, class Body>
GRIDWARP_INLINE void for_channel_steps(int64_t count, const Body& body) {
  int64_t c = 0;
  const auto take = [&]<class V, int K>(V type, Constant<K> steps) GRIDWARP_LAMBDA {
    for (; c + K * kCountIn<V> <= count; c += K * kCountIn<V>) body(type, steps, c);
  };
  take(Register<F>{}, Constant<4>{});
  take(Register<F>{}, Constant<2>{});
  take(Register<F>{}, Constant<1>{});
  if (c < count) GRIDWARP_PATH("attention: channels beyond the last vector");
  take(F{}, Constant<2>{});
  take(F{}, Constant<1>{});
}

// Calls body(TapAddresses) with the type that `pixels` is stored in. Dropped taps read zeros.
template <class F, class Body>
void with_stored_taps(const View& pixels, int64_t count, QueryTile<F>& tile, const Body& body) {
  assert(pixels.channel_stride == 1 || count == 1);
  memset(tile.spare_pixel, 0, count * sizeof(F));
  with_float(pixels.dtype, [&]<class S>(S) {
    if constexpr (std::is_same_v<SumOf<S>, F>) {
      body(TapAddresses<S>(pixels, 0, tile.spare_pixel));
    } else {
      no_instance("dtype", static_cast<int>(pixels.dtype));
    }
  });
}

template <class V, int K, class S, class F>
__attribute__((noinline)) void gather_step(TapAddresses<S> taps, F* out, int64_t out_stride,
                                           bool is_first, const QueryTile<F>& tile) {
  constexpr int N = kCountIn<V>;
  for (int64_t q = 0, queries = length_of(tile.queries); q < queries; ++q, out += out_stride) {
    // Even and odd taps have their own sums, so that one addition need not wait for the last.
    Pack<V, K> even{};
    Pack<V, K> odd{};
    const auto add = [&](int64_t tap, Pack<V, K>& sums) GRIDWARP_LAMBDA {
      const S* pixel = taps.of(tile.pixel[tap][q]);
      const V weight = broadcast<V>(tile.weight[tap][q]);
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k) sums[k] = mul_add(weight, load<V>(pixel + k * N), sums[k]);
    };
    for (int64_t tap = 0, count = tile.taps; tap < count; tap += 2) {
      add(tap, even);
      add(tap + 1, odd);
    }
    GRIDWARP_UNROLL
    for (int k = 0; k < K; ++k) {
      const V sum = even[k] + odd[k];
      store(out + k * N, is_first ? sum : sum + load<V>(out + k * N));
    }
  }
}

template <class V, int K, class S, class F>
__attribute__((noinline)) void dot_step(TapAddresses<S> taps, const F* grad, int64_t grad_stride,
                                        bool is_first, QueryTile<F>& tile) {
  constexpr int N = kCountIn<V>;
  for (int64_t q = 0, queries = length_of(tile.queries); q < queries; ++q, grad += grad_stride) {
    Pack<V, K> factors;
    GRIDWARP_UNROLL
    for (int k = 0; k < K; ++k) factors[k] = load<V>(grad + k * N);
    for (int64_t quad = 0, count = tile.taps / 4; quad < count; ++quad) {
      const auto dot = [&](int tap) GRIDWARP_LAMBDA {
        const S* pixel = taps.of(tile.pixel[4 * quad + tap][q]);
        V sum = factors[0] * load<V>(pixel);
        GRIDWARP_UNROLL
        for (int k = 1; k < K; ++k) sum = mul_add(factors[k], load<V>(pixel + k * N), sum);
        return sum;
      };
      const Vec<F, 4> sums = sum_lanes(dot(0), dot(1), dot(2), dot(3));
      tile.dots[quad][q] = is_first ? sums : sums + tile.dots[quad][q];
    }
  }
}

template <class V, int K, class F>
__attribute__((noinline)) void scatter_step(TapAddresses<F> taps, const F* grad,
                                            int64_t grad_stride, const QueryTile<F>& tile) {
  constexpr int N = kCountIn<V>;
  for (int64_t q = 0, queries = length_of(tile.queries); q < queries; ++q, grad += grad_stride) {
    Pack<V, K> factors;
    GRIDWARP_UNROLL
    for (int k = 0; k < K; ++k) factors[k] = load<V>(grad + k * N);
    for (int64_t tap = 0, count = tile.taps; tap < count; ++tap) {
      F* pixel = taps.of(tile.pixel[tap][q]);
      const V weight = broadcast<V>(tile.weight[tap][q]);
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k)
        store(pixel + k * N, mul_add(weight, factors[k], load<V>(pixel + k * N)));
    }
  }
}

}  // namespace

template <class F>
void gather_taps(const View& pixels, int64_t count, bool is_first, QueryTile<F>& tile) {
  with_stored_taps(pixels, count, tile, [&](const auto& taps) {
    for_channel_steps<F>(count, [&]<class V, int K>(V, Constant<K>, int64_t c) {
      gather_step<V, K>(taps.from_channel(c), tile.channels + c, count, is_first, tile);
    });
  });
}

template <class F>
void dot_taps(const View& pixels, int64_t count, bool is_first, QueryTile<F>& tile) {
  with_stored_taps(pixels, count, tile, [&](const auto& taps) {
    for_channel_steps<F>(count, [&]<class V, int K>(V, Constant<K>, int64_t c) {
      dot_step<V, K>(taps.from_channel(c), tile.channels + c, count, is_first && c == 0, tile);
    });
  });
}

template <class F>
void scatter_taps(const View& pixels, int64_t first_pixel, int64_t count, QueryTile<F>& tile) {
  assert(pixels.dtype == kDTypeOf<F> && pixels.channel_stride == 1);
  memset(tile.spare_pixel, 0, count * sizeof(F));
  const TapAddresses<F> taps(pixels, first_pixel, tile.spare_pixel);
  for_channel_steps<F>(count, [&]<class V, int K>(V, Constant<K>, int64_t c) {
    scatter_step<V, K>(taps.from_channel(c), tile.channels + c, count, tile);
  });
}

#define GRIDWARP_INSTANTIATE(F)                                         \
  template void gather_taps(const View&, int64_t, bool, QueryTile<F>&); \
  template void dot_taps(const View&, int64_t, bool, QueryTile<F>&);    \
  template void scatter_taps(const View&, int64_t, int64_t, QueryTile<F>&);
GRIDWARP_INSTANTIATE(float)
GRIDWARP_INSTANTIATE(double)

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
