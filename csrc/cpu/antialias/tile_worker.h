// Takes tiles of an antialiased warp through a patch, or through the exact path.
#pragma once

#include "cpu/antialias/tap_loops.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// One per thread.
template <class F>
class TileWorker {
 public:
  TileWorker(const Sampling& s, const AntialiasedWarp<F>& warp)
      : s_(s), windows_(s, warp), patch_(warp) {}

  void sample(int64_t item, const Box& tile, const Image& input, const View& output);
  // Adds only to the pixels whose outermost index lies in `band`.
  void scatter(int64_t item, const Box& tile, const View& values, const Image& sums, Range band);

 private:
  using Channels = Pack<F, kChannelsAtOnce>;

  template <class Body>
  void for_channel_groups(const Body& body) const;
  template <class Body>
  void for_non_finite_points(int channels, const Body& body);
  template <class Body>
  void with_exact_point(int point, const Body& body) const;
  void sample_exactly(int point, const Image& planes, int channels, const Channels& fill);
  void gather(const Image& planes, int channels, Channels fill);
  void sample_patch(const Image& planes, int channels, const Channels& fill);
  void scatter_exactly(int point, const Image& planes, int channels, Range band);

  const Sampling& s_;
  Windows<F> windows_;
  PointValues<F> values_;
  Patch<F> patch_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
