// The loops over loose points. See Note [Windows].
#pragma once

#include "cpu/locate/locate.h"
#include "cpu/loops/tap_vectors.h"
#include "cpu/tile/staging.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// One per thread.
template <class F>
class LoosePoints {
 public:
  explicit LoosePoints(const Sampling& s) : s_(s) {}

  // Chooses the points that the other members work on, among those that `locator` has read.
  // Returns false if there are none.
  bool locate(Locator<F>& locator, const Span& span, const PointSet& points, bool with_slopes) {
    if (points.empty()) return false;
    span_ = span;
    locator.locate_loose(points, with_slopes, taps_);
    return true;
  }

  // Replaces the part's values, with the fill added, for the points in `always`. For the others it
  // replaces only inf and NaN, so that no channel depends on another.
  void gather(const Image& input, const Part<F>& part, const PointSet& always);
  // The same for nearest, which copies bits.
  void copy(const Image& input, const View& output);
  // Writes the gradient in pixels. The part from channel 0 starts the sum.
  void differentiate(const Image& input, const Part<F>& part, Positions<F>& gradient);
  // Adds the part to a band of the outermost axis.
  void scatter(const Image& sums, const Part<F>& part, Range band);

  // Calls body(points, taps) for each vector of points, with their numbers in the tile.
  template <class Body>
  void for_vectors(const Image& image, Range band, const Body& body) {
    for (int64_t i = 0; i < taps_.count; i += kLanes<F>) {
      prepare(image, band, i);
      body(taps_.point + i, vectors_);
    }
  }

 private:
  void gather_swapped(const Image& input, const Part<F>& part);
  void prepare(const Image& image, Range band, int64_t i);

  const Sampling& s_;
  Span span_{};
  LooseTaps<F> taps_;
  TapVectors<F> vectors_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
