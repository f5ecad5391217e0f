#include "cpu/locate/affine_lines.h"

#include "cpu/locate/placement.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Beyond these positions a point is zero or the fill, whatever its other axes say.
template <int T, class Q>
GRIDWARP_INLINE Pack<Q, 2> visible_range(const Sampling& s, const Axis<Q>& axis) {
  if (axis.has_extent) return {axis.least, axis.most};
  const Padding& padding = axis.padding;
  const bool drops = padding.rule == Padding::drop && (padding.fills || s.fill == nullptr);
  constexpr Q kFar = std::numeric_limits<Q>::infinity();
  return {drops ? -T - axis.margin : -kFar, drops ? axis.last + T : kFar};
}

template <int R, int T, bool InPixels, class Q, class F>
Pieces place_lines(const Sampling& s, LocateJob<Q>& job, const Span& span, Tile<F>& tile) {
  using V = Register<Q>;
  const Placement<R, T, false, Q, F> placement(job, tile);
  Pack<Pack<Q, 2>, R> visible;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) visible[a] = visible_range<T>(s, job.axes[a].axis);
  const int32_t any_window = static_cast<int32_t>(job.axes[R - 1].low) * job.axes[R - 1].stride;

  Pieces others = (Pieces{1} << ceil_div(span.count, kPiecePoints)) - 1;
  for_lines<R>(s.coords, span, [&](int begin, int end, const auto& index) GRIDWARP_LAMBDA {
    const AffineLine<R, Q> line(job.matrix, job.lattice, index, InPixels);
    const auto pixels = [&](V column) GRIDWARP_LAMBDA {
      const auto coordinates = line.coordinates(column, InPixels);
      return InPixels ? coordinates : placement.in_pixels(coordinates);
    };
    const auto column_of = [&](int64_t i) { return static_cast<Q>(index[0] + i - begin); };

    // Here a bit stands for the first point of a piece, which also ends the piece before it.
    const int first = static_cast<int>(ceil_div(begin, kPiecePoints));
    const int last = end / kPiecePoints;
    Pieces inside = 0;
    Pack<Pieces, 2 * R> beyond{};
    for (int k = first; k <= last; k += kWidth<V>) {
      const auto p = pixels(lane_numbers<V>() * kPiecePoints + column_of(k * kPiecePoints));
      inside |= Pieces{mask_bits(placement.interior_lanes(p))} << k;
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) {
        beyond[2 * a] |= Pieces{mask_bits(p[a] < visible[a][0])} << k;
        beyond[2 * a + 1] |= Pieces{mask_bits(p[a] > visible[a][1])} << k;
      }
    }
    const auto with_both_ends = [&](Pieces ends) {
      return ends & ends >> 1 & ((Pieces{1} << last) - 1);
    };
    inside = with_both_ends(inside);
    Pieces outside = 0;
    GRIDWARP_UNROLL
    for (int side = 0; side < 2 * R; ++side) outside |= with_both_ends(beyond[side]);
    others &= ~(inside | outside);

    for_runs_of(inside, [&](Range points) GRIDWARP_LAMBDA {
      GRIDWARP_PATH("affine lines: inside");
      constexpr int kStep = kWidth<Register<F>>;
      V column = lane_numbers<V>() + column_of(points.begin);
      for (int64_t i = points.begin; i < points.end; i += kStep, column += kStep) {
        if constexpr (std::is_same_v<Q, F>) {
          store(tile.offset + i, placement.place_inside(i, pixels(column)));
        } else {
          placement.place_pair(i, pixels(column), pixels(column + kWidth<V>));
        }
      }
    });
    for_runs_of(outside, [&](Range points) GRIDWARP_LAMBDA {
      GRIDWARP_PATH("affine lines: outside");
      for (int64_t i = points.begin; i < points.end; i += kPiecePoints) {
        tile.skipped.add(i, (1U << kPiecePoints) - 1);
        std::fill_n(tile.offset + i, kPiecePoints, any_window);
        if (s.fill != nullptr) std::fill_n(tile.fill_weight + i, kPiecePoints, F{});
      }
    });
    // A vector that runs past the line's end is overwritten by the next line.
    const Pieces on_line =
        (Pieces{1} << ceil_div(end, kPiecePoints)) - (Pieces{1} << begin / kPiecePoints);
    for_runs_of(others & on_line, [&](Range points) GRIDWARP_LAMBDA {
      for (int64_t i = larger<int64_t>(points.begin, begin); i < points.end; i += kWidth<V>) {
        const auto coordinates = line.coordinates(lane_numbers<V>() + column_of(i), InPixels);
        GRIDWARP_UNROLL
        for (int a = 0; a < R; ++a) store(job.positions.axis[a] + i, coordinates[a]);
      }
    });
  });
  return others;
}

}  // namespace

bool can_step_lines(const Sampling& s) {
  const Coordinates& c = s.coords;
  // The columns that end a piece must be counted exactly.
  const bool is_countable = has_double_coordinates(c) || c.size[0] < (1 << 23);
  return c.source == Source::affine && c.lattice[0] == nullptr && c.rank > 1 &&
         c.size[0] >= 4 * kPiecePoints && is_countable && is_common_count(s.filter.taps) &&
         s.order[0] == 0 && s.order[1] == 0 && s.order[2] == 0;
}

template <class Q, class F>
Pieces place_along_lines(const Sampling& s, LocateJob<Q>& job, const Span& span, Tile<F>& tile) {
  if (job.matrix_item != span.item) job.matrix = read_matrix<Q>(s.coords, span.item);
  job.matrix_item = span.item;
  Pieces others = 0;
  with_constant<2, 3>("rank", s.coords.rank, [&]<int R>(Constant<R>) {
    with_constant<1, 2, 4>("tap count", s.filter.taps, [&]<int T>(Constant<T>) {
      others = s.coords.pixel_units ? place_lines<R, T, true>(s, job, span, tile)
                                    : place_lines<R, T, false>(s, job, span, tile);
    });
  });
  return others;
}

template Pieces place_along_lines(const Sampling&, LocateJob<float>&, const Span&, Tile<float>&);
template Pieces place_along_lines(const Sampling&, LocateJob<double>&, const Span&, Tile<float>&);
template Pieces place_along_lines(const Sampling&, LocateJob<double>&, const Span&, Tile<double>&);

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
