// An antialiased warp: where its points lie, what each tap weighs, and which pixel it reads.
#pragma once

#include "core/axis.h"
#include "core/footprint.h"
#include "core/source.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// An axis whose taps are counted in integers, and may lie any distance outside.
struct WindowAxis : Axis<double> {
  int64_t size;

  // Or kReadsZero, or kReadsFill.
  GRIDWARP_INLINE int64_t pixel_of(int64_t tap) const {
    if (tap >= 0 && tap < size) return tap;
    return static_cast<int64_t>(marked(source(static_cast<double>(tap))));
  }

  // A whole position near the image that has the same pixels around it. As in the plain warp, one
  // that is not finite lies at 0 if the padding repeats, and otherwise NaN lies before the image.
  GRIDWARP_INLINE int64_t brought_near(double whole) const {
    constexpr double kBeyondReach = kMaxTaps * kMostShrink;
    const double near = clamp(whole, -kBeyondReach, static_cast<double>(size) + kBeyondReach);
    if (!padding.repeats() || near == whole) return static_cast<int64_t>(near);
    return is_finite(whole) ? static_cast<int64_t>(std::fmod(whole, period)) : 0;
  }
};

// From the index of a point to input pixels, with the roundings of the plain warp.
template <class P>
struct PixelMap {
  Lattice<P> lattice;
  Units<P> units[kMaxRank];

  template <int R, class V>
  GRIDWARP_INLINE Pack<V, R> at(const Matrix<P>& matrix, bool projective, V x, P y, P z) const {
    auto pixel =
        transform<R>(matrix, projective, lattice.at(0, x), lattice.at(1, y), lattice.at(2, z));
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) pixel[a] = units[a].to_pixel(pixel[a]);
    return pixel;
  }
};

template <class P>
GRIDWARP_INLINE Matrix<P> in_precision(const Matrix<double>& matrix) {
  Matrix<P> result;
  GRIDWARP_UNROLL
  for (int i = 0; i < kMatrixEntries; ++i) {
    result.entry[i / kMatrixSide][i % kMatrixSide] =
        static_cast<P>(matrix.entry[i / kMatrixSide][i % kMatrixSide]);
  }
  return result;
}

// A tap's weight and its derivative, before they are divided by the sum over all taps.
template <class V>
struct TapWeight {
  V value, slope;
};

using PointIndex = Pack<int64_t, kMaxRank>;

// What all points of a call share.
template <class F>
struct AntialiasedWarp {
  explicit AntialiasedWarp(const Sampling& s)
      : in_float{lattice_of<float>(s.coords), {}},
        in_double{lattice_of<double>(s.coords), {}},
        has_double_positions(has_double_coordinates(s.coords)),
        is_projective(s.coords.source == Source::projective),
        has_extent(s.extent != Extent::all),
        non_finite_fill(s.non_finite_fill),
        filter_code(s.filter.code),
        taps(s.filter.taps),
        matrix_entry(s.matrix_entry - 1),
        cubic_a(static_cast<F>(s.cubic_a)) {
    const Coordinates& c = s.coords;
    const int64_t ends = c.align_corners ? 1 : 0;
    for (int a = 0; a < kMaxRank; ++a) {
      in_float.units[a] = units_of<float>(s, a);
      in_double.units[a] = units_of<double>(s, a);
      step[a] = c.pixel_units ? 1 : 2 / static_cast<double>(larger<int64_t>(c.size[a] - ends, 1));
      axes[a] = {axis_of<double>(s, a), s.size[a]};
      if (s.order[a] == 0) continue;
      along = a;
      gain = static_cast<F>(axes[a].gain);
    }
  }

  template <int R>
  GRIDWARP_INLINE Pack<double, R> pixel(const Matrix<double>& matrix,
                                        const PointIndex& index) const {
    const auto find = [&]<class P>(const PixelMap<P>& map) GRIDWARP_LAMBDA {
      const auto own =
          map.template at<R>(in_precision<P>(matrix), is_projective, static_cast<P>(index[0]),
                             static_cast<P>(index[1]), static_cast<P>(index[2]));
      Pack<double, R> wide;
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) wide[a] = own[a];
      return wide;
    };
    return has_double_positions ? find(in_double) : find(in_float);
  }

  // A row of the matrix times the coordinates of a point.
  template <class V>
  GRIDWARP_INLINE V product(const Matrix<V>& matrix, int row, const PointIndex& index) const {
    const auto at = [&](int a) GRIDWARP_LAMBDA {
      return broadcast<V>(in_double.lattice.at(a, static_cast<double>(index[a])));
    };
    return matrix.apply(row, at(0), at(1), at(2));
  }

  template <int R, class V>
  GRIDWARP_INLINE auto jacobian(const Matrix<V>& matrix, const PointIndex& index) const {
    const V one = broadcast<V>(1);
    const V inverse_depth = is_projective ? one / product(matrix, kHomogeneous, index) : one;
    Pack<Pack<V, R>, R> rows;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const V position = is_projective ? product(matrix, a, index) * inverse_depth : V{};
      GRIDWARP_UNROLL
      for (int b = 0; b < R; ++b) {
        const V slope =
            (matrix.entry[a][b] - position * matrix.entry[kHomogeneous][b]) * inverse_depth;
        rows[a][b] = step[b] * (in_double.units[a].scale * slope);
      }
    }
    return rows;
  }

  // The derivative of jacobian() in matrix_entry.
  template <int R>
  GRIDWARP_INLINE Jacobian<R> jacobian_slope(const Matrix<double>& matrix,
                                             const PointIndex& index) const {
    Matrix<Dual<double>> duals;
    GRIDWARP_UNROLL
    for (int i = 0; i < kMatrixEntries; ++i) {
      duals.entry[i / kMatrixSide][i % kMatrixSide] = {
          matrix.entry[i / kMatrixSide][i % kMatrixSide], i == matrix_entry ? 1.0 : 0.0};
    }
    const auto rows = jacobian<R>(duals, index);
    Jacobian<R> slopes;
    GRIDWARP_UNROLL
    for (int i = 0; i < R * R; ++i) slopes[i / R][i % R] = rows[i / R][i % R].slope;
    return slopes;
  }

  template <int R>
  GRIDWARP_INLINE Footprint<F> footprint(const Matrix<double>& matrix,
                                         const PointIndex& index) const {
    Jacobian<R> slope{};
    if (matrix_entry >= 0) slope = jacobian_slope<R>(matrix, index);
    return footprint_of<F, R>(jacobian<R>(matrix, index), taps, matrix_entry >= 0, slope);
  }

  // kReadsZero or kReadsFill if that is what all taps of a box read, and otherwise 0. Without
  // `has_fill` the two count as one.
  template <int R, class First, class Size>
  GRIDWARP_INLINE int blank_source(const First& first, const Size& size, bool has_fill) const {
    bool is_outside = false;
    bool touches_fill = false;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      const WindowAxis& axis = axes[a];
      if (axis.padding.rule != Padding::drop) continue;
      const bool misses = first[a] >= axis.size || first[a] + size[a] <= 0;
      const bool fills = has_fill && axis.padding.fills;
      if (misses && fills) return kReadsFill;
      is_outside |= misses;
      touches_fill |= fills && (first[a] < 0 || first[a] + size[a] > axis.size);
    }
    return is_outside && !touches_fill ? kReadsZero : 0;
  }

  template <class V>
  GRIDWARP_INLINE V profile(V distance) const {
    return filter_profile(filter_code, distance, cubic_a);
  }

  // How fast a tap's distance along axis `a` of the filter changes.
  template <int R, class V>
  GRIDWARP_INLINE V rate(const Footprint<F>& footprint, int a, const Pack<V, R>& offset) const {
    if (matrix_entry < 0) return broadcast<V>(-pick(footprint.inverse[a], along) * gain);
    V sum{};
    GRIDWARP_UNROLL
    for (int b = 0; b < R; ++b) sum = mul_add(broadcast<V>(footprint.change[a][b]), offset[b], sum);
    return sum;
  }

  // The weight of a tap that lies `offset` past the position.
  template <int R, class V>
  GRIDWARP_INLINE TapWeight<V> weigh(const Footprint<F>& footprint,
                                     const Pack<V, R>& offset) const {
    TapWeight<V> weight{broadcast<V>(1), V{}};
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) {
      V distance{};
      GRIDWARP_UNROLL
      for (int b = R - 1; b >= 0; --b)
        distance = mul_add(broadcast<V>(footprint.inverse[a][b]), offset[b], distance);
      const V value = profile(distance);
      if (along >= 0) {
        const V slope = filter_profile<true>(filter_code, distance, cubic_a);
        weight.slope = weight.slope * value + weight.value * slope * rate<R>(footprint, a, offset);
      }
      weight.value *= value;
    }
    return weight;
  }

  // Given the sums over all taps: a tap's final weight is value * .value + slope * .slope.
  GRIDWARP_INLINE TapWeight<F> factors(TapWeight<double> total) const {
    const double inverse = 1 / total.value;
    if (along < 0) return {static_cast<F>(inverse), 0};
    return {static_cast<F>(-total.slope * inverse * inverse), static_cast<F>(inverse)};
  }

  PixelMap<float> in_float;
  PixelMap<double> in_double;
  double step[kMaxRank]{};  // of the lattice, from one point to the next
  WindowAxis axes[kMaxRank]{};
  bool has_double_positions, is_projective, has_extent, non_finite_fill;
  int filter_code, taps;
  int matrix_entry;  // -1 unless the derivative is the footprint's
  F cubic_a;
  int along = -1;  // the axis of the derivative, if one is asked for
  F gain = 0;      // pixels per unit of the coordinates along it
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
