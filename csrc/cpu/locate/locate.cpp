// Chooses the precision of the positions, reads them, and completes the tile around its windows.
#include "cpu/locate/locate.h"

#include <cassert>

#include "core/paths.h"
#include "cpu/locate/placement.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class Q>
void prepare(const Sampling& s, LocateJob<Q>& job) {
  job.lattice = lattice_of<Q>(s.coords);
  const bool is_derivative = s.order[0] > 0 || s.order[1] > 0 || s.order[2] > 0;
  job.with_fill = s.fill != nullptr && (pads_with_fill(s) || is_derivative);
  job.masks_fill = s.non_finite_fill && is_derivative;
  job.simple_edges = !job.with_fill && !(s.non_finite_fill && pads_with_fill(s));
  for (int a = 0; a < s.coords.rank; ++a) {
    job.axes[a].units = units_of<Q>(s, a);
    job.axes[a].axis = axis_of<Q>(s, a);
    job.simple_edges &=
        s.order[a] == 0 && s.padding[a].has_simple_edge && !job.axes[a].axis.has_scipy_tie;
  }
}

// Moves the windows of a span's later items into their own images.
template <class F>
void add_item_offsets(int items, int32_t batch_stride, Tile<F>& tile) {
  using V = Lanes<float>;
  using Offsets = Lanes<int32_t>;
  const float items_per_point = static_cast<float>(items) / static_cast<float>(tile.count);
  const V last = broadcast<V>(items - 1);
  GRIDWARP_PATH("locate: several items in a tile");
  V middle = lane_numbers<V>() + 0.5F;
  for (int i = 0; i < tile.count; i += kLanes<float>, middle += kLanes<float>) {
    const Offsets item = convert<int32_t>(smaller(middle * items_per_point, last));
    store(tile.offset + i, load<Offsets>(tile.offset + i) + item * batch_stride);
  }
}

template <int R, int T, class Q>
Range reach_of(const Reader<Q>& reader, int count, Units<Q> units, const Axis<Q>& axis) {
  using V = Register<Q>;
  constexpr Q kMargin = kInteriorMargin<T, Q>;
  V low = broadcast<V>(axis.last);
  V high{};
  const auto include = [&](V p) GRIDWARP_LAMBDA {
    if (mask_bits((p > kMargin) & (p < axis.last - 2 * axis.margin - kMargin)) == kAllLanes<V>) {
      const V first = axis.template anchor_of<T>(p) + (kFirstTap<T> + axis.margin);
      low = smaller(low, first);
      high = larger(high, first + (T - 1));
      return;
    }
    for (const V index : find_taps<T>(p, axis).index) {
      low = smaller(low, index);
      high = larger(high, index);
    }
  };
  for (int i = 0; i < count; i += kWidth<V>) {
    V coordinate = reader.template read<R>(i)[R - 1];
    if (count - i < kWidth<V>) {
      coordinate =
          lane_numbers<V>() < static_cast<Q>(count - i) ? coordinate : broadcast<V>(coordinate[0]);
    }
    include(units.to_pixel(coordinate));
  }
  for (int i = 1; i < kWidth<V>; ++i) {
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
      double_coordinates_(has_double_coordinates(s.coords)),
      in_double_(std::is_same_v<F, double> || double_coordinates_ || has_long_axis(s)) {
  if (!double_coordinates_) prepare(s, narrow_);
  if (in_double_) prepare(s, wide_);
  if (in_double_ && !double_coordinates_) {
    for (auto& axis : wide_.axes) axis.units = {};  // read() applies them, in float
  }
}

template <class F>
void Locator<F>::read(const Span& span, int64_t step) {
  const Coordinates& c = sampling_.coords;
  assert(span.count > 0 && span.count <= kTilePoints);
  count_ = span.count;
  items_ = span.step == 0 ? span.runs : 1;
  bool in_place = false;
  with_precision([&](auto& job) {
    job.reader.expect(c, span, step);
    in_place = job.reader.read_in_place(c, span);
    if (!in_place) job.reader.read_from(job.positions);
  });
  if (in_place) {
    GRIDWARP_PATH("locate: grid in place");
    return;
  }
  if (double_coordinates_) return read_positions(c, wide_.lattice, span, wide_.positions);
  read_positions(c, narrow_.lattice, span, narrow_.positions);
  if (!in_double_) return;
  GRIDWARP_PATH("locate: float coordinates widened");
  for (int a = 0; a < c.rank; ++a) {
    for (int i = 0; i < span.count; i += kLanes<double>) {
      const auto coordinate = load<Vec<float, kLanes<double>>>(narrow_.positions.axis[a] + i);
      store(wide_.positions.axis[a] + i, narrow_.axes[a].units.to_pixel(coordinate));
    }
  }
}

template <class F>
void Locator<F>::locate(const Window& window, bool with_slopes, Tile<F>& tile) {
  using V = Lanes<F>;
  const Sampling& s = sampling_;
  const int rank = s.coords.rank;
  tile.count = count_;
  tile.edge = {};
  tile.skipped = {};
  tile.loose = {};
  tile.still = {};
  if (s.fill != nullptr) {
    for (int i = 0; i < count_; i += kLanes<F>) store(tile.fill_weight + i, broadcast<V>(1));
  }

  F total = 1;
  with_precision([&]<class Q>(LocateJob<Q>& job) {
    for (int a = 0; a < rank; ++a) {
      AxisJob<Q>& axis = job.axes[a];
      axis.low = static_cast<Q>(a == rank - 1 ? window.band.begin : 0);
      axis.high = static_cast<Q>((a == rank - 1 ? window.band.end : s.size[a]) - 1);
      axis.stride = window.addressable ? static_cast<int32_t>(window.stride[a]) : 0;
      total *= static_cast<F>(total_weight(axis.axis, 0));
    }
    with_rank_and_taps<1>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
      with_slopes ? place_windows<R, T, (T > 1)>(job, tile) : place_windows<R, T, false>(job, tile);
    });
  });
  if (const int used = count_ % kLanes<F>; used != 0) {
    tile.skipped.add(count_ - used, kAllLanes<V> >> used << used);
  }
  // Spare lanes and prefetches go to a pixel that is wanted anyway.
  store_lanes(tile.offset + count_, Vec<int32_t, kFloatsPerCacheLine>{} + tile.offset[0]);
  if (items_ > 1) add_item_offsets(items_, static_cast<int32_t>(window.batch_stride), tile);
  if (!window.addressable) {
    GRIDWARP_PATH("locate: plane beyond 32-bit offsets");
    for (int i = 0; i < count_; ++i) tile.loose.add(i);
  }
  tile.skipped.add(tile.loose);
  if (s.fill != nullptr) {
    for (int i = 0; i < count_; i += kLanes<F>) {
      store(tile.fill_weight + i, total - load<V>(tile.fill_weight + i));
    }
  }
}

template <class F>
Range Locator<F>::reach() {
  Range range{};
  with_precision([&](const auto& job) {
    with_rank_and_taps<1>(sampling_, [&]<int R, int T>(Constant<R>, Constant<T>) {
      range = reach_of<R, T>(job.reader, count_, job.axes[R - 1].units, job.axes[R - 1].axis);
    });
  });
  return range;
}

template class Locator<float>;
template class Locator<double>;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
