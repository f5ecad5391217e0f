// The position of one point, for code outside the tiles. It is compiled for the baseline only.
#pragma once

#include "core/axis.h"
#include "core/source.h"

namespace gridwarp {

class PixelPositions {
 public:
  explicit PixelPositions(const Sampling& s);

  // In pixels, and zero past the rank.
  Pack<double, kMaxRank> of(int64_t item, int64_t point) const;

 private:
  // Positions are computed in the precision of the coordinates.
  template <class P>
  struct Constants {
    Lattice<P> lattice;
    Units<P> units[kMaxRank];
  };

  const Coordinates& coords_;
  Constants<float> in_float_;
  Constants<double> in_double_;
};

}  // namespace gridwarp
