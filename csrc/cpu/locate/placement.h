// The loops that give each point of a tile its window and weights. See Note [Windows].
#pragma once

#include "cpu/locate/locate.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Strictly inside [low + margin, high - margin] no tap is padded or dropped.
template <int T, class Q>
constexpr Q kInteriorMargin = T == 4 ? 1 : 0;

template <class Q>
using OffsetLanes = Vec<int32_t, kLanes<Q>>;

// An AxisJob in vectors.
template <int T, class Q>
struct AxisLanes {
  using V = Lanes<Q>;
  V shift, scale, offset;
  V low, high;    // the interior
  V least, most;  // where a position is clamped
  OffsetLanes<Q> stride;

  AxisLanes() = default;
  GRIDWARP_INLINE explicit AxisLanes(const AxisJob<Q>& job)
      : shift(broadcast<V>(job.units.shift)),
        scale(broadcast<V>(job.units.scale)),
        offset(broadcast<V>(job.units.offset)),
        low(broadcast<V>(job.low + kInteriorMargin<T, Q>)),
        // Derivatives take the general case.
        high(broadcast<V>(job.axis.order == 0 ? job.high - kInteriorMargin<T, Q> : job.low)),
        least(broadcast<V>(
            job.axis.padding == Padding::border || job.axis.padding == Padding::reflection ? 0
                                                                                           : -T)),
        most(job.axis.last - least),
        stride(OffsetLanes<Q>{} + job.stride) {}

  GRIDWARP_INLINE V to_pixel(V coordinate) const { return (coordinate + shift) * scale + offset; }
  GRIDWARP_INLINE MaskOf<V> is_interior(V p) const { return (p > low) & (p < high); }
  GRIDWARP_INLINE OffsetLanes<Q> offset_of(V index) const {
    return convert<int32_t>(index) * stride;
  }
};

template <int T, class V, class F>
GRIDWARP_INLINE void store_taps(F (&rows)[kMaxTaps][kTileRow], int64_t i, const Pack<V, T>& taps) {
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) store(rows[k] + i, taps[k]);
}

// The next three store one axis's weights for the vector of points from i, and return the index at
// which their windows start.

template <int T, bool WithSlopes, class V, class F>
GRIDWARP_INLINE V locate_interior(V p, LaneOf<V> cubic_a, int a, int64_t i, Tile<F>& tile) {
  Axis<LaneOf<V>> plain{};
  plain.gain = 1;
  plain.cubic_a = cubic_a;
  const V whole = Math<V>::floor(p);
  store_taps(tile.weight[a], i, tap_weights<T>(p - whole, broadcast<V>(1), plain, 0));
  if (WithSlopes)
    store_taps(tile.slope[a], i, tap_weights<T>(p - whole, broadcast<V>(1), plain, 1));
  return T == 4 ? whole - 1 : whole;
}

// Linear taps on an axis of two pixels or more, whose padding at most folds and clamps.
template <bool WithSlopes, class Q, class F>
GRIDWARP_INLINE Lanes<Q> locate_clamped(const AxisLanes<2, Q>& axis, Lanes<Q> position,
                                        Lanes<Q> direction, int a, int64_t i, Tile<F>& tile,
                                        MaskOf<Lanes<Q>>& alive, MaskOf<Lanes<Q>>& full) {
  using V = Lanes<Q>;
  const V p = clamp(position, axis.least, axis.most);
  const V whole = Math<V>::floor(p);
  const V start = clamp(whole, axis.low, axis.high - 1);
  const auto unmoved = whole == start;
  const auto raised = whole == start - 1;
  const auto lowered = whole == start + 1;
  alive &= unmoved | raised | lowered;
  full &= unmoved;
  const auto slide = [&](V first, V second) GRIDWARP_LAMBDA {
    return Pack<V, 2>{unmoved ? first : zero_unless(raised, second),
                      unmoved ? second : zero_unless(lowered, first)};
  };
  store_taps(tile.weight[a], i, slide(1 - (p - whole), p - whole));
  if constexpr (WithSlopes) {
    direction = zero_unless((p > axis.least) & (p < axis.most), direction);
    store_taps(tile.slope[a], i, slide(-direction, direction));
  }
  return start;
}

// The general case: pads the taps, then slides a window over them.
template <int T, bool WithSlopes, class Q, class F>
__attribute__((noinline)) Lanes<Q> locate_padded(const LocateJob<Q>& all, Lanes<Q> p, int a,
                                                 int64_t i, Tile<F>& tile) {
  using V = Lanes<Q>;
  using Mask = MaskOf<V>;
  const AxisJob<Q>& job = all.axes[a];
  const auto taps = find_taps<T>(p, job.axis);
  V start = taps.index[0];
  GRIDWARP_UNROLL
  for (int k = 1; k < T; ++k) start = smaller(start, taps.index[k]);
  start = larger(smaller(start, broadcast<V>(job.high - (T - 1))), broadcast<V>(job.low));

  Pack<V, T> slot;
  Mask alive{};
  Mask beyond{};
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    const Mask inside = (taps.index[k] >= job.low) & (taps.index[k] <= job.high);
    slot[k] = inside ? taps.index[k] - start : broadcast<V>(-1);
    alive |= inside;
    beyond |= slot[k] >= T;
  }
  tile.skipped.template add_lanes<V>(i, mask_bits(~alive));
  const auto weights = tap_weights<T>(taps.fraction, taps.direction, job.axis, 0);
  if (all.with_fill) {
    store(tile.fill_weight + i,
          load<V>(tile.fill_weight + i) * unfilled_weight(taps, weights, job.axis, 0));
  }
  if constexpr (T == 1) return start;

  Mask full = alive;
  const auto slide = [&](const Pack<V, T>& values, F(&rows)[kMaxTaps][kTileRow]) GRIDWARP_LAMBDA {
    GRIDWARP_UNROLL
    for (int s = 0; s < T; ++s) {
      V sum{};
      Mask used{};
      GRIDWARP_UNROLL
      for (int k = 0; k < T; ++k) {
        used |= slot[k] == static_cast<Q>(s);
        sum += zero_unless(slot[k] == static_cast<Q>(s), values[k]);
      }
      full &= used;
      store(rows[s] + i, sum);
    }
  };
  slide(weights, tile.weight[a]);
  if (WithSlopes) slide(tap_weights<T>(taps.fraction, taps.direction, job.axis, 1), tile.slope[a]);
  tile.exact.template add_lanes<V>(i, mask_bits(beyond));
  tile.edge.template add_lanes<V>(i, mask_bits(alive & ~full));
  return start;
}

template <int R, int T, bool WithSlopes, class Q, class F>
__attribute__((noinline)) void locate_windows(const LocateJob<Q>& job, Tile<F>& tile) {
  using V = Lanes<Q>;
  using Mask = MaskOf<V>;
  // Local copies stay in registers across the stores.
  const Reader<Q> reader = job.reader;
  const Q cubic_a = job.axes[0].axis.cubic_a;
  bool clamps = job.clamps;
  bool reflects = false;
  Pack<AxisLanes<T, Q>, R> axes;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    axes[a] = AxisLanes<T, Q>(job.axes[a]);
    reflects |= job.axes[a].axis.padding == Padding::reflection;
    clamps &= T == 1 || job.axes[a].low < job.axes[a].high;
  }

  // Spare lanes get finite weights too.
  const int64_t count = (tile.count + kLanes<F> - 1) & -kLanes<F>;
  for (int64_t i = 0; i < count; i += kLanes<Q>) {
    auto p = reader.template read<R>(i);
    Mask interior = ~Mask{};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      p[a] = axes[a].to_pixel(p[a]);
      interior &= axes[a].is_interior(p[a]);
    }
    OffsetLanes<Q> offset{};
    const auto for_axes = [&](const auto& start_of) GRIDWARP_LAMBDA {
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) offset += axes[a].offset_of(start_of(a));
    };
    const auto inside = [&](int a) GRIDWARP_LAMBDA {
      if constexpr (T == 1) return Math<V>::round_even(p[a]);
      return locate_interior<T, WithSlopes>(p[a], cubic_a, a, i, tile);
    };
    V direction;
    const auto folded = [&](int a) GRIDWARP_LAMBDA {
      direction = broadcast<V>(1);
      const Axis<Q>& axis = job.axes[a].axis;
      if (!reflects || axis.padding != Padding::reflection) [[likely]]
        return p[a];
      return mirror(bring_near(p[a], direction, axis), direction, axis);
    };
    Mask alive = ~Mask{};
    const auto is_interior = [&]() GRIDWARP_LAMBDA { return mask_bits(interior) == kAllLanes<V>; };
    if (T == 1 && clamps && !(reflects && is_interior())) {
      // A window of one tap never slides, so clamping costs less than testing for the edge.
      for_axes([&](int a) GRIDWARP_LAMBDA {
        const V index = Math<V>::round_even(folded(a));
        const V start = clamp(index, axes[a].low, axes[a].high);
        alive &= start == clamp(index, axes[a].least, axes[a].most);
        return start;
      });
      tile.skipped.template add_lanes<V>(i, mask_bits(alive) ^ kAllLanes<V>);
    } else if (is_interior()) [[likely]] {
      for_axes(inside);
    } else if (T == 2 && clamps) {
      if constexpr (T == 2) {
        Mask full = alive;
        for_axes([&](int a) GRIDWARP_LAMBDA {
          const V position = folded(a);
          return locate_clamped<WithSlopes>(axes[a], position, direction, a, i, tile, alive, full);
        });
        tile.skipped.template add_lanes<V>(i, mask_bits(alive) ^ kAllLanes<V>);
        tile.edge.template add_lanes<V>(i, mask_bits(alive & ~full));
      }
    } else {
      for_axes([&](int a) GRIDWARP_LAMBDA {
        if (mask_bits(axes[a].is_interior(p[a])) == kAllLanes<V>) return inside(a);
        return locate_padded<T, WithSlopes>(job, p[a], a, i, tile);
      });
    }
    store(tile.offset + i, offset);
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
