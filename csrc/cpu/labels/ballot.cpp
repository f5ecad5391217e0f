// Reads the labels as keys, so that the vote is compiled once for all dtypes.
#include "cpu/labels/ballot.h"

#include "core/paths.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class S>
void Ballot::read_keys(int taps, const S* plane, double fill, int count) {
  for (int tap = 0; tap < taps; ++tap) {
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) keys_[tap][i] = key_of(plane[offset_[tap][i]]);
  }
  if (!has_outside_) return;
  GRIDWARP_PATH("labels: taps outside");
  const Keys zero_key = Keys{} + key_of(S{});
  const Keys fill_key = Keys{} + key_of(narrow<S>(fill));
  for (int tap = 0; tap < taps; ++tap) {
    for (int i = 0; i < count; i += kLanes<double>) {
      const V outside = load<V>(outside_[tap] + i);
      const Keys key = outside == 0 ? load_bytes<Keys>(keys_[tap] + i) : zero_key;
      store_lanes(keys_[tap] + i, outside == kReadsFill ? fill_key : key);
    }
  }
}

template <int R>
void Ballot::elect_all(int count) {
  for (int i = 0; i < count; i += kLanes<double>) {
    Pack<Keys, 1 << R> keys;
    Keys differences{};
    GRIDWARP_UNROLL
    for (int tap = 0; tap < 1 << R; ++tap) {
      keys[tap] = load_bytes<Keys>(keys_[tap] + i);
      differences |= keys[tap] ^ keys[0];
    }
    if (mask_bits(differences != 0) == 0) {
      GRIDWARP_PATH("labels: unanimous");
      continue;
    }
    GRIDWARP_PATH("labels: contested");
    Pack<V, R> fractions;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) fractions[a] = load<V>(fraction_[a] + i);
    store_lanes(keys_[0] + i, elect<R>(keys, fractions, prefers_nearest));
  }
}

void Ballot::count_votes(int rank, const void* plane, double fill, const View& output, int count) {
  const int whole_vectors = static_cast<int>(ceil_div(count, kLanes<double>)) * kLanes<double>;
  with_integer(output.dtype, [&]<class S>(S) {
    read_keys(1 << rank, static_cast<const S*>(plane), fill, whole_vectors);
    with_rank(rank, [&]<int R>(Constant<R>) { elect_all<R>(whole_vectors); });
    S* out = static_cast<S*>(output.data);
    const int64_t step = output.point_stride;
    for (int i = 0; i < count; ++i) out[i * step] = label_of<S>(keys_[0][i]);
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
