// What the forward kernels of resize share: the shape of their work, and the taps of a pixel.
#pragma once

#include <algorithm>

#include "core/resize.h"
#include "cuda/gather.h"

namespace gridwarp::cuda {

// Positions are computed in P.
template <class P, class I>
struct ResizeJob : GatherJob<I> {
  Unraveller<I> pixels;
  ResizeAxis<P> axes[kMaxRank];
};

template <class P, class I>
ResizeJob<P, I> resize_job(const Resizing& r, const GatherJob<I>& gather) {
  return {gather,
          Unraveller<I>(r.output_size),
          {resize_axis_of<P>(r, 0), resize_axis_of<P>(r, 1), resize_axis_of<P>(r, 2)}};
}

// Linear drops no tap, which spares its loops all tests.
template <class A, int R, int T>
using ResizeStencil = Stencil<A, R, T, T <= 2>;

// As in AxisWeights, taps that are clamped onto one input count as one. Linear gives each of them
// half, since a weight of zero would turn inf into NaN.
template <int T, class F, class P, class I>
GRIDWARP_DEVICE AxisStencil<T, F> resize_stencil(const ResizeAxis<P>& axis, I output) {
  using Signed = std::make_signed_t<I>;
  const P p = axis.position(output);
  const P whole = anchor(T, p);
  auto weights = filter_weights<T>(axis.filter.code, p - whole, 0, axis.cubic_a);
  if constexpr (T == 2) weights[1] = 1 - weights[0];
  const bool copies = axis.filter.taps == 1;
  AxisStencil<T, F> stencil{};
  GRIDWARP_UNROLL
  for (int k = 0; k < T; ++k) {
    const Signed index = static_cast<Signed>(whole) + kFirstTap<T> + k;
    stencil.index[k] = copies ? output : clamp<Signed>(index, 0, axis.input_size - 1);
    if (T > 2 && k > 0 && stencil.index[k] == stencil.index[k - 1]) {
      weights[k] += weights[k - 1];
      stencil.index[k - 1] = -1;
    }
    stencil.weight[k] = copies ? 1 : weights[k];
  }
  if (T == 2 && stencil.index[0] == stencil.index[1]) stencil.weight[0] = stencil.weight[1] = 0.5;
  return stencil;
}

// The call's shape, in the words of the samplers.
inline Sampling as_sampling(const Resizing& r, int64_t channels) {
  Sampling s{};
  s.coords.rank = r.rank;
  s.coords.points = r.output_size[0] * r.output_size[1] * r.output_size[2];
  std::ranges::copy(r.input_size, s.size);
  s.channels = channels;
  s.batch = s.image_batch = r.outer * r.inner / channels;
  return s;
}

struct ResizeOperands {
  Sampling shape;
  Image input;
  View output;
};

inline ResizeOperands operands_of(const Resizing& r) {
  const int64_t points = r.output_size[0] * r.output_size[1] * r.output_size[2];
  // As channels, planes share the work on taps. But a block stays within one chunk of channels,
  // so small planes must be items to fill it.
  const bool planes_are_channels = r.inner == 1 && points >= kBlockThreads / 2;
  const Sampling s = as_sampling(r, planes_are_channels ? r.outer : r.inner);
  return {s,
          dense_image(s, const_cast<void*>(r.from), r.dtype, r.inner > 1),
          {r.to, r.dtype, s.channels * points, r.inner > 1 ? 1 : points, r.inner}};
}

}  // namespace gridwarp::cuda
