// Deformable attention at one point: from its location in a level to linear taps, and from the
// taps back to the gradients.
#pragma once

#include "core/axis.h"
#include "core/blend.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Calls body(Constant<rank>).
template <class Body>
void with_attention_rank(const Attention& a, const Body& body) {
  with_constant<2, 3>("rank", a.rank, body);
}

// The pixels from one index of an axis to the next. Numbers of pixels are unsigned, so that those
// of dropped taps may wrap around.
GRIDWARP_INLINE uint32_t stride_of(const Level& level, int axis) {
  return axis == 0 ? 1 : axis == 1 ? level.size[0] : level.size[0] * level.size[1];
}

template <int R, class V>
class AttentionTaps {
  using F = typename Math<V>::Scalar;
  static constexpr int kLinear = filter_named("linear").code;

 public:
  static constexpr int kTaps = power(2, R);

  GRIDWARP_INLINE AttentionTaps(const Level& level, const Pack<V, R>& location) : level_(level) {
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const V length = length_of(a);
      const V position = Units<F>{0, static_cast<F>(level.size[a]), -0.5}.to_pixel(location[a]);
      const V near = clamp(position, broadcast<V>(-2), length);
      first_[a] = anchor(2, near);
      weight_[a] = weights(Constant<kLinear>{}, near - first_[a], 0, F{});
      inside_[a] = {(first_[a] >= 0) & (first_[a] < length),
                    (first_[a] >= -1) & (first_[a] < length - 1)};
    }
  }

  // The number of the first tap's pixel among all levels. as_integer(V) gives uint32 lanes.
  template <class AsInteger>
  GRIDWARP_INLINE auto corner(const AsInteger& as_integer) const {
    auto pixel = as_integer(first_[0]) + static_cast<uint32_t>(level_.first_pixel);
    GRIDWARP_UNROLL
    for (int a = 1; a < R; ++a) pixel += as_integer(first_[a]) * stride_of(level_, a);
    return pixel;
  }

  // From the corner.
  GRIDWARP_INLINE uint32_t offset(int tap) const {
    uint32_t sum = 0;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) sum += digit_of<2>(tap, a) * stride_of(level_, a);
    return sum;
  }

  GRIDWARP_INLINE MaskOf<V> is_inside(int tap) const {
    MaskOf<V> inside = inside_[0][digit_of<2>(tap, 0)];
    GRIDWARP_UNROLL
    for (int a = 1; a < R; ++a) inside &= inside_[a][digit_of<2>(tap, a)];
    return inside;
  }

  GRIDWARP_INLINE V weight(int tap, V attention) const {
    GRIDWARP_UNROLL
    for (int a = R - 1; a >= 0; --a) attention *= weight_[a][digit_of<2>(tap, a)];
    return attention;
  }

  // The gradient of each component of the location, and then that of the attention weight. `dots`
  // has each tap's pixel times the result's gradient, summed over channels.
  GRIDWARP_INLINE Pack<V, R + 1> gradients(const Pack<V, kTaps>& dots, V attention) const {
    const auto slope = weights(Constant<kLinear>{}, V{}, 1, F{});
    auto sums = blend_slopes<R - 1, 2, V>(
        [&](int a, int k) GRIDWARP_LAMBDA { return weight_[a][k]; },
        [&](int, int k) GRIDWARP_LAMBDA { return slope[k]; },
        // A dropped tap is zero, but its product with a gradient of inf is not.
        [&](int tap) GRIDWARP_LAMBDA { return is_inside(tap) ? dots[tap] : V{}; });
    MaskOf<V> touches = inside_[0][0] | inside_[0][1];
    GRIDWARP_UNROLL
    for (int a = 1; a < R; ++a) touches &= inside_[a][0] | inside_[a][1];
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) sums[a] = touches ? sums[a] * attention * length_of(a) : V{};
    return sums;
  }

 private:
  GRIDWARP_INLINE V length_of(int axis) const { return broadcast<V>(level_.size[axis]); }

  Level level_;
  Pack<V, R> first_;
  Pack<Pack<V, 2>, R> weight_;
  Pack<Pack<MaskOf<V>, 2>, R> inside_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
