// Finds the edge points whose NaN comes from a real tap, and so stands. See Note [Windows].
#include "cpu/loops/loops.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// For the vector of points from i. It looks at the last slot with weight on each axis.
template <class S, class F>
uint32_t certain_nans(const Sampling& s, const TileWork<F>& work, int i) {
  using V = Register<F>;
  using Offsets = Vec<int32_t, kWidth<V>>;
  auto offsets = load_bytes<Offsets>(work.tile.offset + i);
  auto is_certain = ~MaskOf<V>{};
  for (int64_t a = 0, place = 1; a < s.coords.rank; ++a, place *= s.filter.taps) {
    MaskOf<V> has_weight{};
    Offsets step{};
    for (int k = 0; k < s.filter.taps; ++k) {
      const auto is_used = load<V>(work.tile.weight[a][k] + i) != 0;
      const auto to_slot = static_cast<int32_t>(work.window.tap[k * place]);
      step = convert<int32_t>(is_used) ? Offsets{} + to_slot : step;
      has_weight |= is_used;
    }
    offsets += step;
    is_certain &= has_weight;
  }
  for (int c = 0; c < work.channels && mask_bits(is_certain) != 0; ++c) {
    const S* plane = static_cast<const S*>(work.pixels) + c * work.window.channel_stride;
    const V pixel = generate<V>([&](int j) GRIDWARP_LAMBDA { return widen<F>(plane[offsets[j]]); });
    is_certain &= ~(Math<V>::abs(pixel) >= 0);
  }
  return mask_bits(is_certain);
}

}  // namespace

template <class F>
PointSet without_certain_nans(const Sampling& s, DType dtype, const TileWork<F>& work,
                              const PointSet& suspects) {
  GRIDWARP_PATH("gather: looks for certain NaNs");
  PointSet rest;
  with_element(dtype, [&]<class S>(S) {
    if constexpr (std::is_integral_v<S> || sizeof(SumOf<S>) > sizeof(F)) {
      no_instance("NaN of dtype", static_cast<int>(dtype));
    } else {
      suspects.for_vectors<Register<F>>(work.tile.count, [&](int i, uint32_t lanes) {
        rest.add(i, lanes & ~certain_nans<S>(s, work, i));
      });
    }
  });
  return rest;
}

template PointSet without_certain_nans(const Sampling&, DType, const TileWork<float>&,
                                       const PointSet&);
template PointSet without_certain_nans(const Sampling&, DType, const TileWork<double>&,
                                       const PointSet&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
