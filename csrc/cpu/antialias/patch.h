// A box of the padded image, as dense planes in the type of the sums. Every dtype, layout and
// padding ends here, so the loops over taps know none of them.
#pragma once

#include "core/antialiased_point.h"
#include "cpu/antialias/windows.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class F>
class Patch {
 public:
  explicit Patch(const AntialiasedWarp<F>& warp) : warp_(warp) {}

  // Takes `count` channels from the start of `image`.
  void read(const Box& box, const Image& image, int count, const Pack<F, kChannelsAtOnce>& fill);
  void clear(const Box& box, int count);
  // The adjoint of read(), for the pixels whose index along `axis` lies in `band`.
  void add_to(const Image& image, int axis, Range band) const;

  // Whether any of the box is read from that band.
  bool touches(const Box& box, int axis, Range band) const;

  // A vector may be read from anywhere in a plane.
  F* plane(int channel) { return values_ + channel * plane_stride; }
  const F* plane(int channel) const { return values_ + channel * plane_stride; }

  int channels = 0;
  int64_t row_stride = 0, slice_stride = 0, plane_stride = 0;

 private:
  void reshape(const Box& box, int count);
  // The part of the box within the image, which may be empty.
  Box inside() const;
  void read_inside(const Image& image, const Box& part);
  void pad(const Image& image, const Box& part, const Pack<F, kChannelsAtOnce>& fill);
  // Calls body(first value, source index of y, of z, whether the row crosses `part`).
  template <class Body>
  void for_rows(const Box& part, const Body& body) const;

  const AntialiasedWarp<F>& warp_;
  Box box_{};
  alignas(kCacheLine) F values_[kChannelsAtOnce * kMostPatchValues + kFloatsPerCacheLine];
  alignas(kCacheLine) F pixels_[kChannelsAtOnce * kMostPatchValues];  // before they become planes
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
