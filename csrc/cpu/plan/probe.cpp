// Counts the new cache lines that a step from one point to the next touches.
#include "cpu/plan/probe.h"

#include <utility>

#include "core/axis.h"
#include "core/paths.h"
#include "core/source.h"

namespace gridwarp {
namespace {

template <class P>
Pack<P, 2> on_given_lattice(Coordinates c, int64_t item, int64_t point) {
  const Source source = std::exchange(c.source, is_matrix(c.source) ? c.source : Source::grid);
  const auto position =
      torchvision_position(source, is_matrix(source) ? read_matrix<P>(c, item) : Matrix<P>{},
                           static_cast<const P*>(c.lattice[0])[point % c.size[0]],
                           static_cast<const P*>(c.lattice[1])[point / c.size[0]]);
  if (is_matrix(source)) return position;
  const auto flow = position_of<2>(c, Lattice<P>{}, item, point);
  return {position[0] + flow[0], position[1] + flow[1]};
}

// In pixels. P is the precision of the coordinates.
template <class P>
Pack<double, kMaxRank> pixel_in(const Sampling& s, int64_t item, int64_t point) {
  Pack<double, kMaxRank> pixel{};
  with_rank(s.coords.rank, [&]<int R>(Constant<R>) {
    auto position = position_of<R>(s.coords, lattice_of<P>(s.coords), item, point);
    if constexpr (R == 2) {
      if (s.coords.lattice[0] != nullptr) position = on_given_lattice<P>(s.coords, item, point);
    }
    for (int a = 0; a < R; ++a) pixel[a] = units_of<P>(s, a).to_pixel(position[a]);
  });
  return pixel;
}

}  // namespace

Spread estimate_spread(const Sampling& s) {
  constexpr int kProbes = 16;
  constexpr double kPixelsPerLine = 16;
  constexpr double kSteep = 0.7;  // in cache lines, as a turn of 40 degrees
  constexpr double kNear = 8;
  constexpr int kRun = 32;
  const int64_t points = s.coords.points;
  const int64_t line = s.coords.size[0];
  if (points < 2 || s.batch * s.channels * points < (1 << 14)) return Spread::along_rows;
  const auto pixel = has_double_coordinates(s.coords) ? pixel_in<double> : pixel_in<float>;
  double sum = 0;
  int in_sheets = 0;
  for (int probe = 0; probe < kProbes; ++probe) {
    const int64_t item = s.batch * probe / kProbes;
    // Steps of the golden ratio fall into step with no line length.
    const auto point = static_cast<int64_t>(std::fmod(0.3 + probe * 0.618034, 1) *
                                            static_cast<double>(points - 1));
    const auto here = pixel(s, item, point);
    const auto lines_to = [&](const Pack<double, kMaxRank>& there) {
      double lines = std::fabs(there[0] - here[0]) / kPixelsPerLine;
      for (int a = 1; a < s.coords.rank; ++a) lines += std::fabs(there[a] - here[a]);
      return lines;
    };
    double lines = lines_to(pixel(s, item, point + 1));
    // A noisy flow jumps between a few rows, which stay in the cache. Only its drift counts.
    if (lines < kNear && point % line + kRun < line) {
      const auto later = pixel(s, item, point + kRun);
      const bool follows_rows = std::fabs(later[0] - here[0]) > 0.75 * kRun;
      if (follows_rows) lines = smaller(lines, lines_to(later) / kRun);
    }
    sum += smaller(lines, 2.0);
    if (lines > kSteep && lines < kNear && point + line < points) {
      const auto below = pixel(s, item, point + line);
      double distance = 0;
      for (int a = 0; a < s.coords.rank; ++a) distance += std::fabs(below[a] - here[a]);
      in_sheets += distance < kNear;
    }
  }
  if (2 * in_sheets > kProbes) return Spread::steep;
  // This is 0.06 for the identity, and 0.4 for a turn of 20 degrees.
  const double lines = sum / kProbes;
  if (lines > 1.25) {
    GRIDWARP_PATH("probe: scattered points");
    return Spread::scattered;
  }
  return lines > 0.2 ? Spread::slanted : Spread::along_rows;
}

}  // namespace gridwarp
