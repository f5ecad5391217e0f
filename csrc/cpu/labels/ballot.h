// The vote on some consecutive points, which are located once and then used for every channel.
#pragma once

#include "core/vote.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

class Ballot {
 public:
  using V = Lanes<double>;
  static constexpr int kPoints = 128;

  // Notes the taps of the vector of points from i.
  template <int R>
  GRIDWARP_INLINE void enter(int i, const Pack<Voters<V>, R>& axes, const Image& image) {
    // Offsets are formed in double, which counts any tensor's elements exactly.
    Pack<V, 1 << R> offset{};
    Pack<V, 1 << R> least_index{};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      store(fraction_[a] + i, axes[a].fraction);
      GRIDWARP_UNROLL
      for (int tap = (2 << a) - 1; tap >= 0; --tap) {
        const V index = axes[a].index[tap >> a];
        offset[tap] = offset[tap % (1 << a)] + index * static_cast<double>(image.stride[a]);
        least_index[tap] = smaller(least_index[tap % (1 << a)], index);
      }
    }
    if (i == 0) has_outside_ = false;
    GRIDWARP_UNROLL
    for (int tap = 0; tap < 1 << R; ++tap) {
      has_outside_ |= Math<V>::any(least_index[tap] < 0);
      store(outside_[tap] + i, least_index[tap]);
      store_lanes(offset_[tap] + i, to_integers(zero_unless(least_index[tap] == 0, offset[tap])));
    }
  }

  // Writes the winners of `count` points in one plane to `output`, from its first element on.
  void count_votes(int rank, const void* plane, double fill, const View& output, int count);

  bool prefers_nearest = true;

 private:
  using Keys = Vec<int64_t, kLanes<double>>;
  static constexpr int kTaps = 1 << kMaxRank;

  // AVX2 has no such conversion. The sum's low bits are those of the whole number.
  static GRIDWARP_INLINE Keys to_integers(V whole) {
    const V shift = broadcast<V>(0x1.8p52);
    return bit_cast<Keys>(whole + shift) - bit_cast<Keys>(shift);
  }

  template <class S>
  void read_keys(int taps, const S* plane, double fill, int count);
  template <int R>
  void elect_all(int count);

  alignas(kCacheLine) int64_t offset_[kTaps][kPoints];
  double outside_[kTaps][kPoints];  // 0, kReadsZero or kReadsFill
  double fraction_[kMaxRank][kPoints];
  int64_t keys_[kTaps][kPoints];  // the winners replace the first row
  bool has_outside_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
