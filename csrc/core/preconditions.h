// What a back end may assume of its call. The glue checks it for users, and the kernels assert it.
#pragma once

#include "core/problem.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

inline bool is_valid_size(const int64_t (&size)[kMaxRank], int rank) {
  bool valid = rank >= 1 && rank <= kMaxRank;
  for (int a = 0; a < kMaxRank; ++a) {
    valid &= size[a] >= 1 && size[a] <= (a < rank ? kMaxAxisLength : 1);
  }
  return valid;
}

inline bool is_valid(const Coordinates& c) {
  const bool has_points =
      c.source == Source::grid
          ? c.points > 0
          : is_valid_size(c.size, c.rank) && c.points == c.size[0] * c.size[1] * c.size[2];
  return has_points && c.batch > 0 && c.view.data != nullptr;
}

inline bool is_valid(const Sampling& s) {
  const auto broadcasts = [&](int64_t batch) { return batch == 1 || batch == s.batch; };
  return is_valid(s.coords) && is_valid_size(s.size, s.coords.rank) && s.channels > 0 &&
         s.batch > 0 && broadcasts(s.image_batch) && broadcasts(s.coords.batch);
}

inline bool is_valid(const Resizing& r) {
  return is_valid_size(r.input_size, r.rank) && is_valid_size(r.output_size, r.rank) &&
         r.outer > 0 && r.inner > 0 && !r.filter.is_spline() &&
         (!r.antialias || (r.filter.has_profile() && !r.votes));
}

inline bool is_valid(const LinePass& pass) {
  bool valid = is_valid_size(pass.axis.size, 1) && pass.output_length > 0 && pass.axes >= 1 &&
               pass.axes <= kMaxLineAxes && (pass.axis.filter.is_spline() || !pass.prefilters);
  valid &=
      pass.kernel == nullptr || (pass.kernel_width % 2 == 1 && !pass.prefilters &&
                                 pass.output_length == pass.axis.size[0] && pass.first_output == 0);
  for (int a = 0; valid && a < pass.axes; ++a) valid = pass.count[a] > 0;
  return valid;
}

inline bool is_valid(const Attention& a) {
  int64_t pixels = 0;
  int64_t points = 0;
  for (const Level* level = a.levels; level < a.levels + a.level_count; ++level) {
    const int64_t size[] = {level->size[0], level->size[1], level->size[2]};
    if (!is_valid_size(size, a.rank) || level->first_pixel != pixels || level->end_point < points)
      return false;
    pixels += size[0] * size[1] * size[2];
    points = level->end_point;
  }
  return pixels == a.pixels && points == a.points && a.batch > 0 && a.heads > 0 && a.channels > 0 &&
         a.queries > 0 && points > 0;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
