// From a point to its stencil.
#pragma once

#include "cuda/position.h"
#include "cuda/stencil.h"

namespace gridwarp::cuda {

template <class P, class I>
struct PixelPositions : Positions<P, I> {
  Units<P> units[kMaxRank];
};

// Weights are in F.
template <class F>
class Locator {
 public:
  using I = IndexFor<F>;

  Locator(const Sampling& s, Runtime& runtime)
      : has_double_coordinates_(has_double_coordinates(s.coords)),
        non_finite_fill_(s.non_finite_fill) {
    const View view = in_axis_order(s.coords, runtime);
    in_float_ = {positions_of<float, I>(s.coords, view), {}};
    in_double_ = {positions_of<double, I>(s.coords, view), {}};
    for (int a = 0; a < s.coords.rank; ++a) {
      in_float_.units[a] = units_of<float>(s, a);
      in_double_.units[a] = units_of<double>(s, a);
      axes_[a] = axis_of<F>(s, a);
      // An interior stencil has the plain weights, so a derivative has no interior. Leaving out the
      // margins keeps it within every extent.
      const int64_t end = length_within_margins(s, a) - 1 - (s.filter.taps - 1) / 2;
      interior_end_[a] = static_cast<F>(s.order[a] > 0 ? 0 : end);
    }
  }

  // Makes with_stencil() give no interior stencil.
  void disable_interior() { interior_end_[0] = 0; }

  GRIDWARP_DEVICE Form form() const { return in_float_.form; }

  // Pixels per unit of the coordinates.
  GRIDWARP_DEVICE F scale(int axis) const {
    return kWide ? F(in_double_.units[axis].scale) : F(in_float_.units[axis].scale);
  }

  // Calls body(PixelPositions) in the precision of the coordinates.
  template <class Body>
  GRIDWARP_DEVICE void with_positions(const Body& body) const {
    if constexpr (kWide) {
      if (has_double_coordinates_) return body(in_double_);
    }
    body(in_float_);
  }

  template <class A, int R, int T>
  GRIDWARP_DEVICE Stencil<A, R, T, false> stencil(const Place<I>& at) const {
    return stencil_at<A, T>(pixel<R>(at));
  }

  // Calls body(Stencil) if the thread is active. Most warps lie wholly inside the image, and get a
  // copy of the body without padding, bounds or fill. That lengthens the build, so the rarer
  // kernels go without. All lanes of a warp that have not ended must call this.
  template <class A, int R, int T, class Body>
  GRIDWARP_DEVICE void with_stencil(const Place<I>& at, const Body& body) const {
    const auto position = pixel<R>(at);
    if constexpr (!kWide && (R == 2 || (R == 3 && T <= 2))) {
      bool is_interior = at.active;
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) {
        is_interior &= position[a] > -kFirstTap<T>;
        is_interior &= position[a] < interior_end_[a];
      }
      if (__all_sync(kWholeWarp, is_interior)) {
        Stencil<A, R, T, true> stencil{};
        GRIDWARP_UNROLL
        for (int a = 0; a < R; ++a) stencil.axes[a] = interior_stencil<T>(position[a], axes_[a]);
        return body(stencil);
      }
    }
    if (at.active) body(stencil_at<A, T>(position));
  }

  GRIDWARP_DEVICE const Axis<F>& axis(int a) const { return axes_[a]; }

  template <int R>
  GRIDWARP_DEVICE Pack<F, R> pixel(const Place<I>& at) const {
    Pack<F, R> pixel;
    with_positions([&](const auto& positions) {
      const auto position = positions.template of<R>(at.slice, at.point);
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) pixel[a] = positions.units[a].to_pixel(position[a]);
    });
    return pixel;
  }

 private:
  static constexpr bool kWide = std::is_same_v<F, double>;

  template <class A, int T, int R>
  GRIDWARP_DEVICE Stencil<A, R, T, false> stencil_at(const Pack<F, R>& pixel) const {
    Stencil<A, R, T, false> stencil;
    GRIDWARP_UNROLL
    for (int a = 0; a < R; ++a) stencil.axes[a] = axis_stencil<T>(pixel[a], axes_[a]);
    stencil.summary = combine_axes(stencil.axes, non_finite_fill_);
    return stencil;
  }

  PixelPositions<float, I> in_float_;
  PixelPositions<double, I> in_double_;
  Axis<F> axes_[kMaxRank]{};
  F interior_end_[kMaxRank]{};
  bool has_double_coordinates_, non_finite_fill_;
};

}  // namespace gridwarp::cuda
