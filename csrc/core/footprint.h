// The part of the input that one pixel of an antialiased warp covers: the matrix P of
// docs/semantics.md, which stretches the filter.
#pragma once

#include <limits>

#include "core/math.h"
#include "core/problem.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// The cap on the eigenvalues of P.
constexpr int kMostShrink = 64;

// Input pixels per output pixel, by input axis and then output axis.
template <int R>
using Jacobian = Pack<Pack<double, R>, R>;

template <class F>
struct Footprint {
  F inverse[kMaxRank][kMaxRank];  // of P
  F change[kMaxRank][kMaxRank];   // of the inverse, for a given change of the Jacobian
  F reach[kMaxRank];              // of the stretched filter along each axis
  int32_t taps[kMaxRank];         // 1 past the rank
  // Whether P is diagonal, or the identity, to within a few roundings in F.
  bool is_diagonal, is_identity;
  bool changes;
};

template <int R>
GRIDWARP_INLINE double dot(const Pack<double, R>& a, const Pack<double, R>& b) {
  double sum = 0;
  GRIDWARP_UNROLL
  for (int k = 0; k < R; ++k) sum += a[k] * b[k];
  return sum;
}

// Turns pairs of rows until all are at right angles, and returns the same turns of the identity.
// Its rows are then the eigenvectors of P, and the lengths of `rows` the eigenvalues. Unlike J *
// J^T, this keeps a small eigenvalue exact beside a huge one.
template <int R>
GRIDWARP_INLINE Jacobian<R> orthogonalise(Jacobian<R>& rows) {
  constexpr int kSweeps = R == 2 ? 1 : 6;
  Jacobian<R> directions{};
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) directions[a][a] = 1;
  GRIDWARP_NO_UNROLL
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    GRIDWARP_UNROLL
    for (int pair = 0; pair < R * (R - 1) / 2; ++pair) {
      const int a = pair / 2;
      const int b = pair == 0 ? 1 : R - 1;
      const double product = dot(rows[a], rows[b]);
      if (product == 0) continue;
      const double cotangent = (dot(rows[b], rows[b]) - dot(rows[a], rows[a])) / (2 * product);
      const double tangent =
          (cotangent < 0 ? -1 : 1) / (std::fabs(cotangent) + std::sqrt(1 + cotangent * cotangent));
      const double cosine = 1 / std::sqrt(1 + tangent * tangent);
      const auto turn = [&](double& x, double& y) GRIDWARP_LAMBDA {
        const double turned = cosine * (x - tangent * y);
        y = cosine * (y + tangent * x);
        x = turned;
      };
      GRIDWARP_UNROLL
      for (int k = 0; k < R; ++k) {
        turn(rows[a][k], rows[b][k]);
        turn(directions[a][k], directions[b][k]);
      }
    }
  }
  return directions;
}

template <class F>
constexpr double kFewRoundings = 8 * std::numeric_limits<F>::epsilon();

// The footprint of a warp that does not shrink.
template <class F, int R>
GRIDWARP_INLINE Footprint<F> plain_footprint(int taps) {
  Footprint<F> footprint{{}, {}, {}, {1, 1, 1}, true, true, false};
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    footprint.inverse[a][a] = 1;
    footprint.reach[a] = static_cast<F>(taps) / 2;
    footprint.taps[a] = taps;
  }
  return footprint;
}

// Sets footprint.change. P^-1 is a function f of J * J^T, and along the eigenvectors its change is
// that of J * J^T times the slope of f between each two eigenvalues. `rows` are turned that way.
template <class F, int R>
GRIDWARP_INLINE void find_change(const Jacobian<R>& rows, const Jacobian<R>& directions,
                                 const Pack<double, R>& stretch, const Jacobian<R>& d_jacobian,
                                 Footprint<F>& footprint) {
  Jacobian<R> d_rows{};
  GRIDWARP_UNROLL
  for (int i = 0; i < R * R * R; ++i) {
    d_rows[i / R / R][i % R] += directions[i / R / R][i / R % R] * d_jacobian[i / R % R][i % R];
  }
  const auto is_free = [&](int k) GRIDWARP_LAMBDA {
    return stretch[k] > 1 + kFewRoundings<F> && stretch[k] < kMostShrink * (1 - kFewRoundings<F>);
  };
  GRIDWARP_UNROLL
  for (int pair = 0; pair < R * R; ++pair) {
    const int i = pair / R;
    const int j = pair % R;
    if (!is_free(i) && !is_free(j) && std::fabs(stretch[i] - stretch[j]) < 1) continue;
    const double slope =
        is_free(i) && is_free(j)
            ? -1 / (stretch[i] * stretch[j] * (stretch[i] + stretch[j]))
            : (1 / stretch[i] - 1 / stretch[j]) / (dot(rows[i], rows[i]) - dot(rows[j], rows[j]));
    const double change = slope * (dot(d_rows[i], rows[j]) + dot(rows[i], d_rows[j]));
    footprint.changes |= change != 0;
    GRIDWARP_UNROLL
    for (int k = 0; k < R * R; ++k) {
      footprint.change[k / R][k % R] +=
          static_cast<F>(directions[i][k / R] * change * directions[j][k % R]);
    }
  }
}

// For a filter of this many taps. A Jacobian that is not finite counts as the identity.
template <class F, int R>
GRIDWARP_INLINE Footprint<F> footprint_of(Jacobian<R> rows, int taps, bool has_change = false,
                                          const Jacobian<R>& d_jacobian = {}) {
  Footprint<F> footprint = plain_footprint<F, R>(taps);
  double size = 0;
  GRIDWARP_UNROLL
  for (int i = 0; i < R * R; ++i) {
    if (!is_finite(rows[i / R][i % R])) return footprint;
    size += rows[i / R][i % R] * rows[i / R][i % R];
  }
  GRIDWARP_UNROLL
  for (int i = 0; i < R * R; ++i) {
    if (!is_finite(size)) rows[i / R][i % R] = i / R == i % R ? kMostShrink : 0;
  }
  const Jacobian<R> directions = orthogonalise<R>(rows);
  Pack<double, R> stretch;
  Pack<double, R> shrink;
  GRIDWARP_UNROLL
  for (int k = 0; k < R; ++k) {
    stretch[k] = clamp<double>(std::sqrt(dot(rows[k], rows[k])), 1, kMostShrink);
    shrink[k] = 1 / stretch[k];
    footprint.is_identity &= stretch[k] <= 1 + kFewRoundings<F>;
  }
  const auto entry = [&](const Pack<double, R>& eigenvalues, int a, int b) GRIDWARP_LAMBDA {
    double sum = 0;
    GRIDWARP_UNROLL
    for (int k = 0; k < R; ++k) sum += directions[k][a] * eigenvalues[k] * directions[k][b];
    return sum;
  };
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    double reach = 0;
    GRIDWARP_UNROLL
    for (int b = 0; b < R; ++b) {
      const double own = std::fabs(entry(stretch, a, b));
      reach += own * taps / 2;
      footprint.is_diagonal &= a == b || own <= kFewRoundings<F> * entry(stretch, a, a);
      footprint.inverse[a][b] = static_cast<F>(entry(shrink, a, b));
    }
    footprint.reach[a] = static_cast<F>(reach);
    footprint.taps[a] = static_cast<int32_t>(-Math<F>::floor(-2 * footprint.reach[a]));
  }
  if (has_change) find_change<F, R>(rows, directions, stretch, d_jacobian, footprint);
  return footprint;
}

// The first tap of a position that lies `fraction` past a pixel, counted from that pixel.
template <class V>
GRIDWARP_INLINE V first_tap_of(V fraction, V reach) {
  return Math<V>::floor(fraction - reach) + 1;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
