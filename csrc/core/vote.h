// mode="label": the linear taps of a point vote for their labels with their weights.
//
// Only equal totals are a tie, so rounding decides the close votes. Weights are therefore formed
// and added in double, in the order of SciPy's zoom, which batchgenerators calls for each label.
#pragma once

#include "core/blend.h"
#include "core/resize.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// The two taps along one axis.
template <class V>
struct Voters {
  V index[2];
  V fraction;
};

template <class V>
GRIDWARP_INLINE Voters<V> voters_at(V pixel, const Axis<double>& axis) {
  const auto taps = find_taps<2>(pixel, axis);
  Voters<V> voters;
  voters.fraction = taps.fraction;
  GRIDWARP_UNROLL
  for (int k = 0; k < 2; ++k) {
    V index = axis.marked(taps.index[k]);
    if (axis.has_extent) index = axis.is_within_extent(pixel) ? index : broadcast<V>(kReadsFill);
    voters.index[k] = index;
  }
  return voters;
}

template <class V>
GRIDWARP_INLINE Voters<V> voters_at(V output, const ResizeAxis<double>& axis) {
  const V p = axis.position_at(output);
  const V whole = anchor(2, p);
  const V last = broadcast<V>(axis.input_size - 1);
  return {{clamp(whole, V{}, last), clamp(whole + 1, V{}, last)}, p - whole};
}

// Labels of every dtype are compared as these keys, which keep their order.
template <class S>
GRIDWARP_INLINE int64_t key_of(S label) {
  return static_cast<int64_t>(label) ^ (std::is_same_v<S, uint64_t> ? INT64_MIN : 0);
}

template <class S>
GRIDWARP_INLINE S label_of(int64_t key) {
  return static_cast<S>(key ^ (std::is_same_v<S, uint64_t> ? INT64_MIN : 0));
}

// The key with the largest total. At a tie it is that of the nearest tap if that is among the tied,
// and otherwise the lowest. Taps are numbered as in blend.h.
template <int R, class Key, class V>
GRIDWARP_INLINE Key elect(const Pack<Key, 1 << R>& keys, const Pack<V, R>& fractions,
                          bool prefers_nearest = true) {
  constexpr int kTaps = 1 << R;
  Pack<V, 2> along[R];
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) along[a] = {1 - fractions[a], 1 - (1 - fractions[a])};

  Pack<V, kTaps> totals{};
  GRIDWARP_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) {
    V weight = along[R - 1][digit_of<2>(tap, R - 1)];
    GRIDWARP_UNROLL
    for (int a = R - 2; a >= 0; --a) weight *= along[a][digit_of<2>(tap, a)];
    GRIDWARP_UNROLL
    for (int i = 0; i < kTaps; ++i) totals[i] += keys[i] == keys[tap] ? weight : V{};
  }

  Key winner = keys[0];
  V most = totals[0];
  GRIDWARP_UNROLL
  for (int tap = 1; tap < kTaps; ++tap) {
    const auto wins = (totals[tap] > most) | ((totals[tap] == most) & (keys[tap] < winner));
    winner = wins ? keys[tap] : winner;
    most = larger(totals[tap], most);
  }

  if (!prefers_nearest) return winner;

  // Each axis drops the farther half of the taps, until the first is the nearest.
  Pack<Key, kTaps> nearest = keys;
  GRIDWARP_UNROLL
  for (int a = R - 1; a >= 0; --a) {
    const auto upper = along[a][1] >= along[a][0];
    GRIDWARP_UNROLL
    for (int tap = 0; tap < 1 << a; ++tap) {
      nearest[tap] = upper ? Key{nearest[tap + (1 << a)]} : Key{nearest[tap]};
      totals[tap] = upper ? V{totals[tap + (1 << a)]} : V{totals[tap]};
    }
  }
  return totals[0] == most ? nearest[0] : winner;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
