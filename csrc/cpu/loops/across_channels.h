// Reading with one channel in each lane of a vector: the taps of one point at a time. This suits
// channels-last images with wide pixels.
#pragma once

#include "cpu/loops/loops.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <int R, int T, class S>
class PixelReader {
  using F = SumOf<S>;
  using V = Lanes<F>;
  static constexpr int N = kLanes<F>;
  static constexpr int kTaps = power(T, R);
  // Steps of two vectors triple the code, which the rarer filters and types do not repay.
  static constexpr bool kTakesPairs =
      is_common_count(T) && (!std::is_integral_v<S> || std::is_same_v<S, uint8_t>);

 public:
  GRIDWARP_INLINE explicit PixelReader(const TileWork<F>& work)
      : offsets_(work.tile.offset), channels_(work.channels), scattered_(work.window.scattered) {
    for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA {
      taps_[tap] = opaque(static_cast<S*>(work.pixels) + work.window.tap[tap]);
    });
  }

  // Calls body(Constant<K>, c, read) for steps of K vectors that cover point i's channels, where
  // read(tap) gives those from channel c. The last step may overlap its predecessor.
  template <class Body>
  GRIDWARP_INLINE void for_vectors(int64_t i, const Body& body) const {
    assert(channels_ >= N);
    const int64_t here = offsets_[i];
    const int64_t soon = offsets_[i + kPointsAhead];
    const bool every_tap = T <= 2 || scattered_;
    const auto step = [&]<int K>(Constant<K> count, int64_t c) GRIDWARP_LAMBDA {
      const int64_t at = opaque(here + c);
      body(count, c, [&](int tap) GRIDWARP_LAMBDA {
        Pack<V, K> values;
        GRIDWARP_UNROLL
        for (int k = 0; k < K; ++k) values[k] = load<V>(taps_[tap] + at + k * N);
        return values;
      });
    };
    int64_t c = 0;
    if constexpr (kTakesPairs) {
      for (; c + 2 * N <= channels_; c += 2 * N) {
        request(soon + c, every_tap);
        step(Constant<2>{}, c);
      }
    }
    GRIDWARP_NO_UNROLL
    for (; c < channels_; c += N) {
      const bool overlaps = c + N > channels_;
      request(soon + (overlaps ? channels_ - 1 : c), every_tap);
      step(Constant<1>{}, overlaps ? channels_ - N : c);
    }
  }

  // Where a tap lies for a window of offset 0.
  GRIDWARP_INLINE S* tap(int number) const { return taps_[number]; }

  // Only prefetches, for a loop that goes on to write the pixels of point i. That takes longer
  // than reading them, so it looks half as far.
  GRIDWARP_INLINE void look_ahead(int64_t i) const {
    constexpr int kStep = kCacheLine / sizeof(S);
    const int64_t soon = offsets_[i + kPointsAhead / 2];
    if (!scattered_) {
      for (int64_t c = 0; c < channels_; c += kStep) request(soon + c, false);
      return;
    }
    for (int64_t c = 0; c < channels_; c += kStep) request(soon + c, true);
    if (channels_ % kStep != 0) request(soon + channels_ - 1, true);
  }

 private:
  // In a smooth warp, earlier points have already touched all but the last tap of each slice.
  GRIDWARP_INLINE void request(int64_t offset, bool every_tap) const {
    offset = opaque(offset);
    for_each_tap<R - 1, 0, T>([&](int tap) GRIDWARP_LAMBDA {
      if (every_tap || (tap + 1) % smaller(kTaps, T * T) == 0) prefetch_many(taps_[tap], offset);
    });
  }

  const int32_t* offsets_;
  int64_t channels_;
  bool scattered_;
  Pack<S*, kTaps> taps_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
