// Finds the taps of loose points. It is core/stencil.h, for a vector of points at a time.
#include "cpu/locate/placement.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// What one axis contributes to the decisions about the whole point.
template <class V>
struct AxisShare {
  V unfilled, unfilled_slope;  // how much of the weights and slopes goes to pixels, not the fill
  MaskOf<V> still, reaches_fill;
};

template <int T, class Q, class F>
AxisShare<Register<Q>> place_axis(const Axis<Q>& axis, Register<Q> p, bool with_slopes, int a,
                                  int64_t i, LooseTaps<F>& loose) {
  using V = Register<Q>;
  const auto taps = find_taps<T>(p, axis);
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    const V index = taps.index[k] <= axis.last ? taps.index[k] : broadcast<V>(-1);
    store_lanes(loose.index[a][k] + i, convert<int32_t>(index));
  }
  V unfilled[2] = {};
  GRIDWARP_NO_UNROLL
  for (int extra = 0; extra <= int{with_slopes}; ++extra) {
    const int order = axis.order + extra;
    const auto weights = chain_rule(
        weights_in<T, F>(axis.filter_code, taps.fraction, order, axis.cubic_a), taps, axis, order);
    store_taps(extra == 0 ? loose.weight[a] : loose.slope[a], i, weights);
    unfilled[extra] = unfilled_weight(taps, weights, axis, extra);
  }
  return {unfilled[0], unfilled[1], taps.direction == 0,
          axis.padding.fills ? drops_a_tap(taps, axis) : MaskOf<V>{}};
}

// Moves the pixel positions of the points to the front of `packed`.
template <int R, class Q, class F>
void pack_points(const LocateJob<Q>& job, const PointSet& points, int count, Positions<Q>& packed,
                 LooseTaps<F>& loose) {
  int n = 0;
  points.for_vectors<Register<Q>>(count, [&](int i, uint32_t lanes) GRIDWARP_LAMBDA {
    auto p = job.reader.template read<R>(i);
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) p[a] = job.axes[a].units.to_pixel(p[a]);
    for (; lanes != 0; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) packed.axis[a][n] = p[a][lane];
      loose.point[n] = i + lane;
      n += i + lane < count;
    }
  });
  loose.count = n;
  if (n == 0) return;
  // clang 19 wrongly vectorises a loop that copies each spare lane from the one before it.
  const int spare = -n & (kLanes<F> - 1);
  for (int a = 0; a < R; ++a) std::fill_n(packed.axis[a] + n, spare, packed.axis[a][n - 1]);
  std::fill_n(loose.point + n, spare, loose.point[n - 1]);
}

template <class Q, class F>
void place_loose(const Sampling& s, const LocateJob<Q>& job, const Positions<Q>& packed,
                 bool with_slopes, LooseTaps<F>& loose) {
  using V = Register<Q>;
  using Mask = MaskOf<V>;
  const int rank = s.coords.rank;
  decltype(&place_axis<1, Q, F>) place = nullptr;
  with_taps<1>(s.filter.taps, [&]<int T>(Constant<T>) { place = place_axis<T, Q, F>; });
  const V one = broadcast<V>(1);
  for (int64_t i = 0; i < ceil_div(loose.count, kLanes<F>) * kLanes<F>; i += kWidth<V>) {
    AxisShare<V> shares[kMaxRank];
    Mask within = ~Mask{};
    Mask masked{};
    for (int a = 0; a < rank; ++a) {
      const Axis<Q>& axis = job.axes[a].axis;
      const V p = load<V>(packed.axis[a] + i);
      shares[a] = place(axis, p, with_slopes, a, i, loose);
      if (axis.has_extent) within &= axis.is_within_extent(p);
      if (s.non_finite_fill) masked |= shares[a].reaches_fill;
    }
    Mask vanishes{};
    V unfilled = zero_unless(within, one);
    Q total = 1;
    for (int a = 0; a < rank; ++a) {
      if (s.order[a] > 0) vanishes |= masked | shares[a].still;
      unfilled *= shares[a].unfilled;
      total *= total_weight(job.axes[a].axis, 0);
    }
    store(loose.fill_weight + i, zero_unless(~vanishes, total - unfilled));
    store(loose.reads + i, zero_unless(within & ~vanishes, one));
    for (int a = 0; with_slopes && a < rank; ++a) {
      V slope = zero_unless(within, -shares[a].unfilled_slope);
      for (int b = 0; b < rank; ++b) slope *= b == a ? one : shares[b].unfilled;
      store(loose.fill_slope[a] + i, slope);
      store(loose.moves[a] + i, zero_unless(~(masked | vanishes | shares[a].still), one));
    }
  }
}

template <class Q>
struct PackedPositions : Positions<Q> {};

}  // namespace

template <class F>
void Locator<F>::locate_loose(const PointSet& points, bool with_slopes, LooseTaps<F>& loose) {
  with_precision([&]<class Q>(const LocateJob<Q>& job) {
    auto& packed = make_for_thread<PackedPositions<Q>>();
    with_rank(sampling_.coords.rank,
              [&]<int R>(Constant<R>) { pack_points<R>(job, points, span_.count, packed, loose); });
    place_loose(sampling_, job, packed, with_slopes, loose);
  });
}

template void Locator<float>::locate_loose(const PointSet&, bool, LooseTaps<float>&);
template void Locator<double>::locate_loose(const PointSet&, bool, LooseTaps<double>&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
