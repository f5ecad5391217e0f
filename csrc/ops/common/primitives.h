// The operators that have kernels, called through the dispatcher. The public ones compose them.
// Each is defined in the file of its name.
//
// `options` is a packed ParsedSampling. `constants` is the cubic coefficient followed by the fill:
// no value for zero, one value, or one per channel.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <tuple>

#include "ops/common/options.h"

namespace gridwarp::ops {

using at::Tensor;
using Constants = c10::ArrayRef<double>;
using Sizes = c10::SymIntArrayRef;

// In place of a size that follows from other arguments. AOTInductor turns an empty list of integers
// into None, which the schemas refuse.
inline Sizes implied_size() {
  static const c10::SymInt marker = -1;
  return marker;
}

// `size` is the result's spatial size for a matrix, and is otherwise not read.
Tensor sample(const Tensor& input, const Tensor& coords, Sizes size, at::IntArrayRef options,
              Constants constants);

// The adjoint of sample in `input`. `size` is the result's spatial size.
Tensor splat(const Tensor& values, const Tensor& coords, Sizes size, at::IntArrayRef options,
             Constants constants);

// The gradients of sample's `input` and `coords`; one that is not wanted has no elements.
std::tuple<Tensor, Tensor> sample_backward(const Tensor& grad, const Tensor& input,
                                           const Tensor& coords, at::IntArrayRef options,
                                           Constants constants, std::array<bool, 2> wanted);

// `size` is the spatial size.
Tensor affine_grid(const Tensor& theta, Sizes size, bool align_corners);
Tensor affine_grid_adjoint(const Tensor& grad, bool align_corners);

// `options` is a packed ParsedResize, and `size` the result's spatial size. `constants` is empty,
// or the cubic coefficient, which a scale factor for each axis may follow. With those, `size` may
// be implied.
Tensor resize(const Tensor& input, Sizes size, at::IntArrayRef options, Constants constants);
Tensor resize_argmax(const Tensor& input, Sizes size, at::IntArrayRef options);

// Prefilters or resamples any number of spatial axes, one at a time. `options` is a packed
// ParsedSeparable. Each axis has the code of its padding, and the three numbers of an AxisMap
// unless it is only prefiltered; `size` then includes the margins.
Tensor separable(const Tensor& input, Sizes size, at::IntArrayRef options, at::IntArrayRef paddings,
                 Constants maps, Constants fill);

// Correlates the dimension `dim` with a kernel of odd length, under the padding of that code.
// `options` is a packed ParsedSeparable.
Tensor correlate(const Tensor& input, const Tensor& kernel, int64_t dim, at::IntArrayRef options,
                 int64_t padding, Constants fill);

// The same with their result in `memory`, for NumPy's arrays, which must own theirs. They then
// bypass the dispatcher. With an undefined `memory` they are the plain calls.
Tensor sample_into(const Tensor& memory, const Tensor& input, const Tensor& coords, Sizes size,
                   at::IntArrayRef options, Constants constants);
Tensor separable_into(const Tensor& memory, const Tensor& input, Sizes size,
                      at::IntArrayRef options, at::IntArrayRef paddings, Constants maps,
                      Constants fill);
Tensor correlate_into(const Tensor& memory, const Tensor& input, const Tensor& kernel, int64_t dim,
                      at::IntArrayRef options, int64_t padding, Constants fill);

// `shapes` has the shapes of all levels in one list, and `points` how many each has. `locations` is
// (N, Q, M, all points, R), and the result (N, Q, M, D).
Tensor attend(const Tensor& value, Sizes shapes, const Tensor& locations, const Tensor& weights,
              at::IntArrayRef points);

// The gradients of attend's three tensors; one that is not wanted has no elements.
std::tuple<Tensor, Tensor, Tensor> attend_backward(const Tensor& grad, const Tensor& value,
                                                   Sizes shapes, const Tensor& locations,
                                                   const Tensor& weights, at::IntArrayRef points,
                                                   std::array<bool, 3> wanted);

}  // namespace gridwarp::ops
