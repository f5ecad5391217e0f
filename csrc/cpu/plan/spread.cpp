#include "cpu/plan/spread.h"

#include "core/stencil.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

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
