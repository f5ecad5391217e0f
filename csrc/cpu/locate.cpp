#include "cpu/locate.h"

#include "cpu/memory.h"
#include "cpu/prefetch.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

struct Stream {
  const char* start;
  int64_t bytes_per_point;
};

// One axis's share of the next tile's coordinates, to prefetch while memory is otherwise idle.
Stream upcoming_coordinates(const Coordinates& c, const View& next, int axis, int count) {
  const int64_t bytes = is_matrix(c.source) ? 0 : element_bytes(next.dtype);
  const int64_t skip = next.point_stride == 1 ? next.channel_stride : count;
  return {static_cast<const char*>(next.data) + axis * skip * bytes, bytes};
}

// One axis of a tile, and the pixels from `low` to `high` that its windows may cover.
template <class Q>
struct AxisJob {
  const Q* position;
  Units<Q> units;
  Axis<Q> axis;
  int number;
  Q low, high;
  int32_t stride;
  bool with_slopes, with_fill;
  Stream upcoming;
};

// Strictly inside [low + margin, high - margin] no tap is padded or dropped.
template <int T, class Q>
constexpr Q kInteriorMargin = T == 1 ? Q(-0.5) : Q(T == 2 ? 0 : 1);

template <int T, class V, class F>
GRIDWARP_INLINE void store_taps(F (&rows)[kMaxTaps][kTileRow], int i, const Pack<V, T>& values) {
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) store(rows[k] + i, values[k]);
}

template <class V, class F>
GRIDWARP_INLINE void add_offset(V start, int32_t stride, bool first_axis, int i, Tile<F>& tile) {
  using Offsets = Vec<int32_t, kWidth<V>>;
  const Offsets offset = convert<int32_t>(start) * stride;
  store(tile.offset + i, first_axis ? offset : offset + load<Offsets>(tile.offset + i));
}

// The general case: pads the taps, then slides a window over them.
template <int T, class Q, class F>
__attribute__((noinline)) void locate_near_edge(const AxisJob<Q>& job, Lanes<Q> p, int i,
                                                Tile<F>& tile) {
  using V = Lanes<Q>;
  using Mask = MaskOf<V>;
  const auto taps = find_taps<T>(p, job.axis);
  V start = taps.index[0];
  GRIDWARP_UNROLL
  for (int k = 1; k < T; ++k) start = smaller(start, taps.index[k]);
  start = larger(smaller(start, splat<V>(job.high - (T - 1))), splat<V>(job.low));
  add_offset(start, job.stride, job.number == 0, i, tile);

  Pack<V, T> slot;
  Mask alive{};
  Mask beyond{};
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    const Mask inside = (taps.index[k] >= job.low) & (taps.index[k] <= job.high);
    slot[k] = inside ? taps.index[k] - start : splat<V>(-1);
    alive |= inside;
    beyond |= slot[k] >= T;
  }
  tile.skipped.add(i, mask_bits(~alive));
  tile.exact.add(i, mask_bits(beyond));

  Mask full = alive;
  const auto slide = [&](const Pack<V, T>& weights, F(&rows)[kMaxTaps][kTileRow]) GRIDWARP_LAMBDA {
    GRIDWARP_UNROLL
    for (int s = 0; s < T; ++s) {
      V sum{};
      Mask used{};
      GRIDWARP_UNROLL
      for (int k = 0; k < T; ++k) {
        used |= slot[k] == static_cast<Q>(s);
        sum += zero_unless(slot[k] == static_cast<Q>(s), weights[k]);
      }
      full &= used;
      store(rows[s] + i, sum);
    }
  };
  const auto weights = tap_weights<T>(taps.fraction, taps.direction, job.axis, 0);
  slide(weights, tile.weight[job.number]);
  if (job.with_slopes) {
    slide(tap_weights<T>(taps.fraction, taps.direction, job.axis, 1), tile.slope[job.number]);
  }
  tile.edge.add(i, mask_bits(alive & ~full));
  if (job.with_fill) {
    store(tile.fill_weight + i,
          load<V>(tile.fill_weight + i) * unfilled_weight(taps, weights, job.axis, 0));
  }
}

// A window of one tap never slides, so padding every point costs less than testing for the edge.
template <class Q, class F>
void locate_nearest(const AxisJob<Q> job, Tile<F>& tile) {
  using V = Lanes<Q>;
  const V low = splat<V>(job.low);
  const V high = splat<V>(job.high);
  for (int i = 0, count = tile.count; i < count; i += kLanes<Q>) {
    prefetch(job.upcoming.start, i * job.upcoming.bytes_per_point);
    const auto taps = find_taps<1>(job.units.to_pixel(load<V>(job.position + i)), job.axis);
    const V index = clamp(taps.index[0], low, high);
    add_offset(index, job.stride, job.number == 0, i, tile);
    tile.skipped.add(i, mask_bits(index != taps.index[0]));
    if (job.with_fill) {
      store(tile.fill_weight + i,
            load<V>(tile.fill_weight + i) * unfilled_weight(taps, {splat<V>(1)}, job.axis, 0));
    }
  }
}

template <int T, bool WithSlopes, class Q, class F>
void locate_axis(const AxisJob<Q>& job, Tile<F>& tile) {
  using V = Lanes<Q>;
  // Local copies stay in registers across the stores.
  const Q* position = job.position;
  const Units<Q> units = job.units;
  const int32_t stride = job.stride;
  const int number = job.number;
  // Spare lanes get finite weights too.
  const int count = (tile.count + kLanes<F> - 1) & -kLanes<F>;
  const Stream upcoming = job.upcoming;
  Axis<Q> axis{};
  axis.gain = 1;
  axis.cubic_a = job.axis.cubic_a;
  const Q low = job.low + kInteriorMargin<T, Q>;
  // Derivatives take the general case.
  const Q high = job.axis.order == 0 ? job.high - kInteriorMargin<T, Q> : low;

  for (int i = 0; i < count; i += kLanes<Q>) {
    prefetch(upcoming.start, i * upcoming.bytes_per_point);
    const V p = units.to_pixel(load<V>(position + i));
    if (mask_bits((p > low) & (p < high)) != kAllLanes<V>) [[unlikely]] {
      locate_near_edge<T>(job, p, i, tile);
      continue;
    }
    const V whole = Math<V>::floor(p);
    add_offset(T == 4 ? whole - 1 : whole, stride, number == 0, i, tile);
    store_taps(tile.weight[number], i, tap_weights<T>(p - whole, splat<V>(1), axis, 0));
    if constexpr (WithSlopes) {
      store_taps(tile.slope[number], i, tap_weights<T>(p - whole, splat<V>(1), axis, 1));
    }
  }
}

template <int T, class Q>
Range reach_of(const Q* position, int count, Units<Q> units, const Axis<Q>& axis) {
  using V = Lanes<Q>;
  constexpr Q kMargin = kInteriorMargin<T, Q>;
  V low = splat<V>(axis.last);
  V high{};
  const auto include = [&](V p) GRIDWARP_LAMBDA {
    if (mask_bits((p > kMargin) & (p < axis.last - kMargin)) == kAllLanes<V>) {
      const V whole = Math<V>::floor(p);
      low = smaller(low, T == 4 ? whole - 1 : whole);
      high = larger(high, whole + (T == 4 ? 2 : 1));
      return;
    }
    for (const V index : find_taps<T>(p, axis).index) {
      low = smaller(low, index);
      high = larger(high, index);
    }
  };
  for (int i = 0; i < count; i += kLanes<Q>) {
    V coordinate = load<V>(position + i);
    if (count - i < kLanes<Q>) {
      coordinate =
          lane_numbers<V>() < static_cast<Q>(count - i) ? coordinate : splat<V>(position[i]);
    }
    include(units.to_pixel(coordinate));
  }
  for (int i = 1; i < kLanes<Q>; ++i) {
    low[0] = smaller<Q>(low[0], low[i]);
    high[0] = larger<Q>(high[0], high[i]);
  }
  return {static_cast<int64_t>(larger<Q>(low[0], 0)),
          static_cast<int64_t>(smaller<Q>(high[0], axis.last)) + 1};
}

}  // namespace

template <class F>
Locator<F>::Locator(const Sampling& s)
    : sampling_(s),
      in_double_(std::is_same_v<F, double> || has_double_coordinates(s.coords) || has_long_axis(s)),
      narrow_(geometry_of<float>(s)) {
  if (!in_double_) return;
  wide_ = geometry_of<double>(s);
  if (!wide_.float_coordinates) return;
  for (auto& units : wide_.units) units = {};  // read() has applied them, in float
}

template <class F>
template <class Body>
auto Locator<F>::with_precision(const Body& body) const {
  if constexpr (std::is_same_v<F, float>) {
    if (!in_double_) return body(narrow_, narrow_positions_);
  }
  return body(wide_, wide_positions_);
}

template <class F>
void Locator<F>::read(int64_t item, const Walk& walk, int64_t tile) {
  const Coordinates& c = sampling_.coords;
  const Span span = span_ = walk.span(tile);
  next_ = is_matrix(c.source) ? c.view : starting_at(c.view, item, 0, walk.span(tile + 1).first);
  if (!narrow_.float_coordinates)
    return read_positions(c, wide_.lattice, item, span, wide_positions_);
  read_positions(c, narrow_.lattice, item, span, narrow_positions_);
  if (!in_double_) return;
  for (int a = 0; a < c.rank; ++a) {
    for (int i = 0; i < span_.count; i += kLanes<double>) {
      const auto coordinate = load<Vec<float, kLanes<double>>>(narrow_positions_.axis[a] + i);
      store(wide_positions_.axis[a] + i, narrow_.units[a].to_pixel(coordinate));
    }
  }
}

template <class F>
void Locator<F>::locate(const Window& window, bool with_slopes, Tile<F>& tile) const {
  using V = Lanes<F>;
  const Sampling& s = sampling_;
  const int rank = s.coords.rank;
  const bool with_fill = s.fill != nullptr;
  tile.count = span_.count;
  tile.edge = tile.skipped = tile.exact = {};
  if (const int used = span_.count % kLanes<F>; used != 0) {
    tile.skipped.add(span_.count - used, kAllLanes<V> >> used << used);
  }
  if (with_fill) {
    for (int i = 0; i < span_.count; i += kLanes<F>) store(tile.fill_weight + i, splat<V>(1));
  }

  F total = 1;
  with_precision([&]<class Q>(const Geometry<Q>& geometry, const Positions<Q>& positions) {
    for (int a = 0; a < rank; ++a) {
      const Range range = a == rank - 1 ? window.band : Range{0, s.size[a]};
      const AxisJob<Q> job{positions.axis[a],
                           geometry.units[a],
                           geometry.axes[a],
                           a,
                           static_cast<Q>(range.begin),
                           static_cast<Q>(range.end - 1),
                           window.addressable ? static_cast<int32_t>(window.stride[a]) : 0,
                           with_slopes,
                           with_fill,
                           upcoming_coordinates(s.coords, next_, a, span_.count)};
      if (s.taps == 1) locate_nearest(job, tile);
      with_constant<2, 4>(s.taps, [&](auto taps) {
        with_slopes ? locate_axis<taps, true>(job, tile) : locate_axis<taps, false>(job, tile);
      });
      total *= static_cast<F>(total_weight(job.axis, 0));
    }
  });
  // Spare lanes read a pixel that is wanted anyway.
  store(tile.offset + span_.count, Vec<int32_t, kLanes<F>>{} + tile.offset[0]);

  if (!window.addressable) {
    for (int i = 0; i < span_.count; ++i) tile.exact.add(i);
  }
  tile.skipped = tile.skipped | tile.exact;
  if (with_fill) {
    for (int i = 0; i < span_.count; i += kLanes<F>) {
      store(tile.fill_weight + i, total - load<V>(tile.fill_weight + i));
    }
  }
}

template <class F>
Range Locator<F>::reach() const {
  const int outer = sampling_.coords.rank - 1;
  Range range{};
  with_precision([&](const auto& geometry, const auto& positions) {
    with_constant<1, 2, 4>(sampling_.taps, [&](auto taps) {
      range = reach_of<taps>(positions.axis[outer], span_.count, geometry.units[outer],
                             geometry.axes[outer]);
    });
  });
  return range;
}

template class Locator<float>;
template class Locator<double>;

Spread estimate_spread(const Sampling& s) {
  constexpr int kProbes = 16;
  constexpr double kPixelsPerLine = 16;
  const int64_t points = s.coords.points;
  if (points < 2 || s.batch * s.channels * points < (1 << 14)) return Spread::along_rows;
  const auto geometry = geometry_of<double>(s);
  double sum = 0;
  with_constant<1, 2, 3>(s.coords.rank, [&](auto rank) {
    for (int probe = 0; probe < kProbes; ++probe) {
      const int64_t item = s.batch * probe / kProbes;
      // Steps of the golden ratio fall into step with no line length.
      const auto point = static_cast<int64_t>(__builtin_fmod(0.3 + probe * 0.618034, 1) *
                                              static_cast<double>(points - 1));
      const auto here = geometry.template pixel_position<rank>(item, point);
      const auto next = geometry.template pixel_position<rank>(item, point + 1);
      double lines = __builtin_fabs(next[0] - here[0]) / kPixelsPerLine;
      for (int a = 1; a < rank; ++a) lines += __builtin_fabs(next[a] - here[a]);
      sum += smaller(lines, 2.0);
    }
  });
  // The new cache lines per point: 0.06 for the identity, and 0.4 for a turn of 20 degrees.
  const double lines = sum / kProbes;
  return lines > 1.25 ? Spread::scattered : lines > 0.2 ? Spread::slanted : Spread::along_rows;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
