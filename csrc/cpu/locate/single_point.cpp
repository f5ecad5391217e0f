// Holds the only scalar copy of the coordinate sources, which is slow to compile.
#include "cpu/locate/single_point.h"

namespace gridwarp {

PixelPositions::PixelPositions(const Sampling& s) : coords_(s.coords) {
  in_float_.lattice = lattice_of<float>(s.coords);
  in_double_.lattice = lattice_of<double>(s.coords);
  for (int a = 0; a < s.coords.rank; ++a) {
    in_float_.units[a] = units_of<float>(s, a);
    in_double_.units[a] = units_of<double>(s, a);
  }
}

Pack<double, kMaxRank> PixelPositions::of(int64_t item, int64_t point) const {
  Pack<double, kMaxRank> pixel{};
  const auto find = [&](const auto& constants) {
    with_rank(coords_.rank, [&]<int R>(Constant<R>) {
      const auto position = position_of<R>(coords_, constants.lattice, item, point);
      for (int a = 0; a < R; ++a) pixel[a] = constants.units[a].to_pixel(position[a]);
    });
  };
  has_double_coordinates(coords_) ? find(in_double_) : find(in_float_);
  return pixel;
}

}  // namespace gridwarp
