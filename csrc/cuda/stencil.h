// The taps of one point, in registers.
#pragma once

#include "core/stencil.h"
#include "cuda/channels.h"

namespace gridwarp::cuda {

// A sheet is the taps that are unrolled together: those along as many of the innermost axes as fit
// this many registers when they are loaded. Loops run over the other axes.
constexpr int kSheetRegisters = 16;

consteval int sheet_rank(int rank, int taps, int tap_registers) {
  while (rank > 1 && power(taps, rank) * tap_registers > kSheetRegisters) --rank;
  return rank;
}

template <int R, class F>
struct Sheet {
  IndexFor<F> offset;
  // The product of the weights along the looped axes, and its slope along each of those.
  F weight;
  Pack<F, R> slope;
};

// `A` is the Access that loads the taps. An Interior stencil has no dropped or padded tap, and no
// use for its summary.
template <class A, int R, int T, bool Interior>
struct Stencil {
  using F = typename A::F;
  using I = IndexFor<F>;
  static constexpr int kRank = R;
  static constexpr int kAxisTaps = T;
  static constexpr bool kInterior = Interior;
  static constexpr int kSheetRank = sheet_rank(R, T, A::kTapRegisters);
  static constexpr int kSheetTaps = power(T, kSheetRank);
  // How many steps overlap_steps() can start together. Warps at an edge get a shorter loop, since
  // they need more registers for the stencil.
  static constexpr int kOverlap =
      clamp(kSheetRegisters / (Interior ? 1 : 2) / (kSheetTaps * A::kTapRegisters), 1, 4);

  AxisStencil<T, F> axes[R];
  PointSummary<R, F> summary;

  // The next four are about the taps of a sheet. An `image` is an Image or its Planes.
  GRIDWARP_DEVICE bool is_inside(int tap) const {
    int32_t signs = 0;
    GRIDWARP_UNROLL
    for (int a = 0; a < kSheetRank; ++a) signs |= axes[a].index[digit_of<T>(tap, a)];
    return Interior || signs >= 0;
  }

  GRIDWARP_DEVICE F weight(int tap) const {
    F product = 1;
    GRIDWARP_UNROLL
    for (int a = kSheetRank - 1; a >= 0; --a) product *= axes[a].weight[digit_of<T>(tap, a)];
    return product;
  }

  GRIDWARP_DEVICE I offset(int tap, const auto& image) const {
    I sum = 0;
    GRIDWARP_UNROLL
    for (int a = kSheetRank - 1; a >= 0; --a) {
      sum += static_cast<I>(axes[a].index[digit_of<T>(tap, a)]) * static_cast<I>(image.stride[a]);
    }
    return sum;
  }

  // Returns a function from a plane and a tap to the tap's address.
  GRIDWARP_DEVICE auto addresses(const Planes<I>& image, I sheet_offset) const {
    Pack<I, kSheetTaps> offsets;
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kSheetTaps; ++tap)
      offsets[tap] = kept(sheet_offset + offset(tap, image));
    return [&image, offsets](char* plane, int tap) {
      // nvcc would hold each offset in bytes, in two registers, which looped axes leave no room
      // for.
      return image.pixel(plane, kSheetRank < R ? kept(offsets[tap]) : offsets[tap]);
    };
  }

  // Calls body(offset, weight, slope) for the taps along a looped axis that are inside the image.
  template <int Axis, class Body>
  GRIDWARP_DEVICE void loop_along(const auto& image, const Body& body) const {
    const AxisStencil<T, F>& axis = axes[Axis];
    GRIDWARP_NO_UNROLL
    for (int k = 0; k < T; ++k) {
      const int32_t index = pick(axis.index, k);
      if (!Interior && index < 0) continue;
      body(static_cast<I>(index) * static_cast<I>(image.stride[Axis]), pick(axis.weight.at, k),
           pick(axis.slope.at, k));
    }
  }

  // Calls body(Sheet) for those inside the image.
  template <int Axis = R - 1, class Body>
  GRIDWARP_DEVICE void for_sheets(const auto& image, const Body& body,
                                  Sheet<R, F> outer = {0, 1, {}}) const {
    if constexpr (Axis < kSheetRank) {
      body(outer);
    } else {
      loop_along<Axis>(image, [&](I offset, F weight, F slope) {
        Sheet<R, F> inner{outer.offset + offset, outer.weight * weight, {}};
        inner.slope[Axis] = outer.weight * slope;
        GRIDWARP_UNROLL
        for (int a = Axis + 1; a < R; ++a) inner.slope[a] = outer.slope[a] * weight;
        for_sheets<Axis - 1>(image, body, inner);
      });
    }
  }
};

}  // namespace gridwarp::cuda
