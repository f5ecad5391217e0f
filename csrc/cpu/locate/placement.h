// The loops that give each point of a tile its window and weights. See Note [Windows].
#pragma once

#include <algorithm>

#include "core/paths.h"
#include "cpu/locate/locate.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Strictly inside [low + margin, high - margin] no tap is padded or dropped.
template <int T, class Q>
constexpr Q kInteriorMargin = std::max(-kFirstTap<T>, kFirstTap<T> + (T - 1) / 2 * 2);

// The interior lies strictly between these positions. It includes a prefilter's margin,
// unless an extent cuts that off.
template <int T, class Q>
GRIDWARP_INLINE Q interior_low(const AxisJob<Q>& job) {
  const Q low = job.low + kInteriorMargin<T, Q>;
  if (kPadsPosition<T>) return low;
  return job.axis.has_extent ? larger(low - job.axis.margin, job.axis.least)
                             : low - job.axis.margin;
}

template <int T, class Q>
GRIDWARP_INLINE Q interior_high(const AxisJob<Q>& job) {
  const Q high = job.high - kInteriorMargin<T, Q>;
  if (kPadsPosition<T>) return high;
  return job.axis.has_extent ? smaller(high - job.axis.margin, job.axis.most)
                             : high - job.axis.margin;
}

template <class Q>
using OffsetLanes = Vec<int32_t, kWidth<Register<Q>>>;

// An AxisJob in vectors.
template <int T, class Q>
struct AxisLanes {
  using V = Register<Q>;
  Units<V> units;
  V low, high;    // the interior
  V least, most;  // where a position is clamped
  V first_tap;    // from a position's anchor
  OffsetLanes<Q> stride;

  AxisLanes() = default;
  GRIDWARP_INLINE explicit AxisLanes(const AxisJob<Q>& job)
      : units{broadcast<V>(job.units.shift), broadcast<V>(job.units.scale),
              broadcast<V>(job.units.offset)},
        low(broadcast<V>(interior_low<T>(job))),
        // A derivative gets an empty interior, as only place_padded() applies the chain rule.
        high(job.axis.order == 0 ? broadcast<V>(interior_high<T>(job)) : low),
        least(broadcast<V>(job.axis.padding.clamps ? 0 : -T)),
        most(job.axis.last - least),
        first_tap(broadcast<V>(kFirstTap<T> + job.axis.margin)),
        stride(OffsetLanes<Q>{} + job.stride) {}

  GRIDWARP_INLINE MaskOf<V> is_interior(V p) const { return (p > low) & (p < high); }
  GRIDWARP_INLINE OffsetLanes<Q> offset_of(V index) const {
    return convert<int32_t>(index) * stride;
  }
};

// Computes in F even for double positions, to give the same bits as the loop over the interior.
template <int T, class F, class V, class Q>
GRIDWARP_INLINE Pack<V, T> weights_in(int filter_code, V fraction, int order, Q cubic_a) {
  const auto narrow =
      filter_weights<T>(filter_code, convert<F>(fraction), order, static_cast<F>(cubic_a));
  Pack<V, T> weights;
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) weights[k] = convert<LaneOf<V>>(narrow[k]);
  return weights;
}

template <int T, class V, class F>
GRIDWARP_INLINE void store_taps(F (&rows)[kMaxTaps][kTileRow], int64_t i, const Pack<V, T>& taps) {
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) store(rows[k] + i, taps[k]);
}

template <int T, bool WithSlopes, class V, class F>
GRIDWARP_INLINE void store_weights(int filter_code, F cubic_a, V fraction, int a, int64_t i,
                                   Tile<F>& tile) {
  if (T > 1) store_taps(tile.weight[a], i, filter_weights<T>(filter_code, fraction, 0, cubic_a));
  if (WithSlopes)
    store_taps(tile.slope[a], i, filter_weights<T>(filter_code, fraction, 1, cubic_a));
}

// These weights are long polynomials, and a copy in every axis of every loop slows the build.
template <int T, bool WithSlopes, class V, class F>
__attribute__((noinline)) void store_wide_weights(int filter_code, F cubic_a, V fraction, int a,
                                                  int64_t i, Tile<F>& tile) {
  store_weights<T, WithSlopes>(filter_code, cubic_a, fraction, a, i, tile);
}

// The general case for one axis: pads the taps, then slides a window over them. Stores the weights
// of the vector of points from i, and returns the index at which their windows start.
template <int T, bool WithSlopes, class Q, class F>
__attribute__((noinline)) Register<Q> place_padded(const LocateJob<Q>& all, Register<Q> p, int a,
                                                   int64_t i, Tile<F>& tile) {
  using V = Register<Q>;
  using Mask = MaskOf<V>;
  GRIDWARP_PATH("placement: padded");
  const AxisJob<Q>& job = all.axes[a];
  const auto taps = find_taps<T>(p, job.axis);
  V start = taps.index[0];
  GRIDWARP_UNROLL
  for (int k = 1; k < T; ++k) start = smaller(start, taps.index[k]);
  start = larger(smaller(start, broadcast<V>(job.high - (T - 1))), broadcast<V>(job.low));

  Pack<V, T> slot;
  Mask alive{};
  Mask is_loose{};
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    const Mask inside = (taps.index[k] >= job.low) & (taps.index[k] <= job.high);
    slot[k] = inside ? taps.index[k] - start : broadcast<V>(-1);
    alive |= inside;
    is_loose |= slot[k] >= T;
  }
  const Mask still = taps.direction == 0;
  if (job.axis.order > 0) alive &= ~still;
  if (WithSlopes) tile.still.template add_lanes<V>(i, mask_bits(still));
  if (all.masks_fill && job.axis.padding.fills) is_loose |= drops_a_tap(taps, job.axis);
  tile.skipped.template add_lanes<V>(i, mask_bits(~alive));
  const auto weights_of = [&](int order) GRIDWARP_LAMBDA {
    return chain_rule(
        weights_in<T, F>(job.axis.filter_code, taps.fraction, order, job.axis.cubic_a), taps,
        job.axis, order);
  };
  const auto weights = weights_of(job.axis.order);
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
  if (WithSlopes) slide(weights_of(job.axis.order + 1), tile.slope[a]);
  tile.loose.template add_lanes<V>(i, mask_bits(is_loose));
  tile.edge.template add_lanes<V>(i, mask_bits(alive & ~full));
  return start;
}

// Places the windows of a tile, a vector of points at a time. It copies what it needs from the job,
// so that those values stay in registers across the stores.
template <int R, int T, bool WithSlopes, class Q, class F>
class Placement {
  using V = Register<Q>;
  using Mask = MaskOf<V>;
  using Offsets = OffsetLanes<Q>;

 public:
  GRIDWARP_INLINE Placement(const LocateJob<Q>& job, Tile<F>& tile)
      : job_(job),
        tile_(tile),
        filter_code_(job.axes[0].axis.filter_code),
        cubic_a_(job.axes[0].axis.cubic_a),
        simple_edges_(job.simple_edges),
        has_extent_(job.axes[0].axis.has_extent),
        rounds_up_(job.axes[0].axis.rounds_up) {
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      axes_[a] = AxisLanes<T, Q>(job.axes[a]);
      mirrors_ |= job.axes[a].axis.padding.mirrors;
      simple_edges_ &= T == 1 || job.axes[a].low < job.axes[a].high;
    }
  }

  GRIDWARP_INLINE Pack<V, R> in_pixels(Pack<V, R> p) const {
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) p[a] = axes_[a].units.to_pixel(p[a]);
    return p;
  }

  GRIDWARP_INLINE Mask interior_lanes(const Pack<V, R>& p) const {
    Mask interior = ~Mask{};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) interior &= axes_[a].is_interior(p[a]);
    return interior;
  }

  // Whether place_anywhere() will do, and costs less than testing each vector for the edge.
  GRIDWARP_INLINE bool always_clamps() const {
    return simple_edges_ && !mirrors_ && !has_extent_ && (T == 1 || job_.expects_edges);
  }

  template <bool Mirrors>
  GRIDWARP_INLINE Offsets place_anywhere(int64_t i, const Pack<V, R>& p) const {
    if constexpr (T == 1) return clamp_one_tap<Mirrors>(i, p);
    if constexpr (T == 2) return clamp_two_taps<Mirrors>(i, p);
  }

  GRIDWARP_INLINE Offsets place_inside(int64_t i, const Pack<V, R>& p) const {
    GRIDWARP_PATH("placement: interior");
    return offsets([&](int a) GRIDWARP_LAMBDA { return place_interior(a, i, p[a]); });
  }

  // Turns the coordinates of the points from i into pixels, and tells if all lie in the interior.
  GRIDWARP_INLINE bool prepare(int64_t i, Pack<V, R>& p) const {
    p = in_pixels(p);
    const bool interior = is_interior(p);
    if (interior || !has_extent_) [[likely]]
      return interior;
    discard_outside_extent(i, p);
    return is_interior(p);
  }

  // Two vectors of double positions in the interior fill one vector of float weights.
  GRIDWARP_INLINE void place_pair(int64_t i, const Pack<V, R>& low, const Pack<V, R>& high) const {
    GRIDWARP_PATH("placement: two vectors of doubles");
    // With this added, the low 32 bits of a whole double are its value.
    Pack<V, 2> sum{broadcast<V>(0x1.8p52), broadcast<V>(0x1.8p52)};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const Pack<V, 2> whole{anchor_of(low[a]), anchor_of(high[a])};
      const auto fraction = concat(convert<F>(low[a] - whole[0]), convert<F>(high[a] - whole[1]));
      store_interior_weights(a, i, fraction);
      const V stride = convert<Q>(axes_[a].stride);
      sum = {mul_add(first_tap(a, whole[0]), stride, sum[0]),
             mul_add(first_tap(a, whole[1]), stride, sum[1])};
    }
    using Words = Lanes<int32_t>;
    store(tile_.offset + i, shuffle<kWidth<Words>, [](int k) { return 2 * k; }>(
                                bit_cast<Words>(sum[0]), bit_cast<Words>(sum[1])));
  }

  // Stores the weights of the points from i, and returns the offsets of their windows.
  GRIDWARP_INLINE Offsets place(int64_t i, const Pack<V, R>& p, bool interior) const {
    if (interior) [[likely]]
      return place_inside(i, p);
    if constexpr (T <= 2) {
      if (simple_edges_) return place_anywhere<true>(i, p);
    }
    return offsets([&](int a) GRIDWARP_LAMBDA {
      if (all(axes_[a].is_interior(p[a]))) return place_interior(a, i, p[a]);
      return place_padded<T, WithSlopes>(job_, p[a], a, i, tile_);
    });
  }

 private:
  static GRIDWARP_INLINE bool all(Mask mask) { return mask_bits(mask) == kAllLanes<V>; }

  GRIDWARP_INLINE bool is_interior(const Pack<V, R>& p) const { return all(interior_lanes(p)); }

  // Skips those points, and moves them just into the interior, where placing them costs least.
  GRIDWARP_INLINE void discard_outside_extent(int64_t i, Pack<V, R>& p) const {
    Mask within = ~Mask{};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) within &= job_.axes[a].axis.is_within_extent(p[a]);
    if (all(within)) return;
    GRIDWARP_PATH("placement: outside the extent");
    tile_.skipped.template add_lanes<V>(i, mask_bits(within) ^ kAllLanes<V>);
    store(tile_.fill_weight + i, zero_unless(within, broadcast<V>(1)));
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const V high = broadcast<V>(interior_high<T>(job_.axes[a]));
      p[a] = within ? p[a] : clamp(p[a], axes_[a].low + Q(0.25), high - Q(0.25));
    }
  }

  GRIDWARP_INLINE V anchor_of(V p) const {
    return T == 1 && rounds_up_ ? round_half_up(p) : anchor(T, p);
  }

  // start_of(a) is the index at which the windows start on axis a.
  template <class StartOf>
  GRIDWARP_INLINE Offsets offsets(const StartOf& start_of) const {
    Offsets sum{};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) sum += axes_[a].offset_of(start_of(a));
    return sum;
  }

  GRIDWARP_INLINE void store_interior_weights(int a, int64_t i, auto fraction) const {
    if constexpr (T > 4) {
      store_wide_weights<T, WithSlopes>(filter_code_, static_cast<F>(cubic_a_), fraction, a, i,
                                        tile_);
    } else {
      store_weights<T, WithSlopes>(filter_code_, static_cast<F>(cubic_a_), fraction, a, i, tile_);
    }
  }

  GRIDWARP_INLINE V first_tap(int a, V whole) const {
    return kPadsPosition<T> ? whole : whole + axes_[a].first_tap;
  }

  GRIDWARP_INLINE V place_interior(int a, int64_t i, V p) const {
    const V whole = anchor_of(p);
    store_interior_weights(a, i, convert<F>(p - whole));
    return first_tap(a, whole);
  }

  // Negates `direction` at each turn.
  GRIDWARP_INLINE V mirrored(int a, V p, V& direction) const {
    const Axis<Q>& axis = job_.axes[a].axis;
    if (!mirrors_ || !axis.padding.mirrors) [[likely]]
      return p;
    return axis.mirror(bring_near(p, direction, axis), direction);
  }

  template <bool Mirrors>
  GRIDWARP_INLINE Offsets clamp_one_tap(int64_t i, const Pack<V, R>& positions) const {
    using Indices = Vec<uint32_t, kWidth<V>>;
    GRIDWARP_PATH("placement: simple edge, one tap");
    Offsets sum{};
    Indices moved{};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const AxisLanes<T, Q>& axis = axes_[a];
      V unused{};
      const V p = Mirrors ? mirrored(a, positions[a], unused) : positions[a];
      const auto index =
          bit_cast<Indices>(convert<int32_t>(anchor_of(clamp(p, axis.least, axis.most))));
      // As an unsigned number -1 is huge, so one comparison catches both ends.
      Indices start = smaller(index, bit_cast<Indices>(convert<int32_t>(axis.high)));
      if (a == R - 1) start = larger(start, bit_cast<Indices>(convert<int32_t>(axis.low)));
      moved |= start ^ index;
      sum += bit_cast<Offsets>(start) * axis.stride;
    }
    tile_.skipped.template add_lanes<V>(i, mask_bits(moved == 0) ^ kAllLanes<V>);
    return sum;
  }

  // Every axis has two pixels or more, so a window slides by at most one.
  template <bool Mirrors>
  GRIDWARP_INLINE Offsets clamp_two_taps(int64_t i, const Pack<V, R>& positions) const {
    static_assert(kPadsPosition<2> && kFirstTap<2> == 0);
    GRIDWARP_PATH("placement: simple edge, two taps");
    V lowest{};
    V highest{};
    Mask still{};
    const Offsets result = offsets([&](int a) GRIDWARP_LAMBDA {
      const AxisLanes<T, Q>& axis = axes_[a];
      V direction = broadcast<V>(1);
      const V p = clamp(Mirrors ? mirrored(a, positions[a], direction) : positions[a], axis.least,
                        axis.most);
      const V start = clamp(anchor(2, p), axis.low, axis.high - 1);
      // It is in [0, 1) if the window did not slide, and in [-1, 2) if a tap is left in it.
      const V past = p - start;
      lowest = a == 0 ? past : smaller(lowest, past);
      highest = a == 0 ? past : larger(highest, past);
      auto t = convert<F>(past);
      using W = decltype(t);
      store_taps(tile_.weight[a], i,
                 Pack<W, 2>{positive_part(1 - Math<W>::abs(t)), positive_part(smaller(t, 2 - t))});
      if constexpr (WithSlopes) {
        direction = zero_unless((p > axis.least) & (p < axis.most), direction);
        still |= direction == 0;
        store_taps(tile_.slope[a], i,
                   Pack<V, 2>{past < 0 ? direction : zero_unless(past < 1, -direction),
                              past < 1 ? zero_unless(past >= 0, direction) : -direction});
      }
      return start;
    });
    const uint32_t dead = mask_bits((lowest < -1) | (highest >= 2));
    tile_.skipped.template add_lanes<V>(i, dead);
    tile_.edge.template add_lanes<V>(i, mask_bits((lowest < 0) | (highest >= 1)) ^ dead);
    if (WithSlopes) tile_.still.template add_lanes<V>(i, mask_bits(still));
    return result;
  }

  const LocateJob<Q>& job_;
  Tile<F>& tile_;
  Pack<AxisLanes<T, Q>, R> axes_;
  int filter_code_;
  Q cubic_a_;
  bool simple_edges_, has_extent_, rounds_up_;
  bool mirrors_ = false;  // on any axis
};

// `points` begins and ends at whole vectors.
template <int R, int T, bool WithSlopes, class Q, class F>
__attribute__((noinline)) void place_windows(const LocateJob<Q>& job, Range points, Tile<F>& tile) {
  constexpr int kPlaced = kWidth<Register<Q>>;
  const Reader<Q> reader = job.reader;
  const Placement<R, T, WithSlopes, Q, F> placement(job, tile);
  if constexpr (T <= 2) {
    if (placement.always_clamps()) {
      GRIDWARP_PATH("placement: without a test for the edge");
      // The steps of a vector each wait for the one before, so the next vector starts early.
      auto next = placement.in_pixels(reader.template read<R>(points.begin));
      for (int64_t i = points.begin; i < points.end; i += kPlaced) {
        const int64_t after = smaller(i + kPlaced, points.end - kPlaced);
        const auto p = std::exchange(next, placement.in_pixels(reader.template read<R>(after)));
        store(tile.offset + i, placement.template place_anywhere<false>(i, p));
      }
      return;
    }
  }
  for (int64_t i = points.begin; i < points.end; i += kWidth<Register<F>>) {
    auto p = reader.template read<R>(i);
    bool interior = placement.prepare(i, p);
    if constexpr (std::is_same_v<F, Q>) {
      store(tile.offset + i, placement.place(i, p, interior));
    } else {
      auto next = reader.template read<R>(i + kPlaced);
      const bool next_interior = placement.prepare(i + kPlaced, next);
      if (interior && next_interior) [[likely]] {
        placement.place_pair(i, p, next);
        continue;
      }
      GRIDWARP_NO_UNROLL
      for (int64_t j = i; j < i + kLanes<F>; j += kPlaced, p = next, interior = next_interior) {
        store(tile.offset + j, placement.place(j, p, interior));
      }
    }
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
