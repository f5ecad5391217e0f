// Holds the only scalar copy of the coordinate sources, which is slow to compile.
#include "cpu/locate/single_point.h"

namespace gridwarp {

Pack<double, kMaxRank> pixel_position(const Geometry<double>& geometry, int64_t item,
                                      int64_t point) {
  Pack<double, kMaxRank> position{};
  with_rank(geometry.coords.rank, [&]<int R>(Constant<R>) {
    const auto found = geometry.pixel_position<R>(item, point);
    for (int a = 0; a < R; ++a) position[a] = found[a];
  });
  return position;
}

}  // namespace gridwarp
