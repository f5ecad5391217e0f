// Checks of arguments, and allocation of results, shared by the real and the Meta kernels.
#pragma once

#include "ops/primitives.h"

namespace gridwarp::ops {

using Shape = c10::SmallVector<c10::SymInt, 5>;

// Returns the spatial rank of an (N, C, *spatial) tensor.
int64_t check_image(const Tensor& image, const char* name);

// Each checks the primitive of its name, and returns its uninitialised result.
Tensor allocate_sample(const Tensor& input, const Tensor& coords, Sizes size,
                       at::IntArrayRef options, Constants constants);
Tensor allocate_splat(const Tensor& values, const Tensor& coords, Sizes size,
                      at::IntArrayRef options, Constants constants);
std::tuple<Tensor, Tensor> allocate_sample_backward(const Tensor& grad, const Tensor& input,
                                                    const Tensor& coords, at::IntArrayRef options,
                                                    Constants constants,
                                                    std::array<bool, 2> wanted);
Tensor allocate_affine_grid(const Tensor& theta, Sizes size, bool align_corners);
Tensor allocate_affine_grid_adjoint(const Tensor& grad, bool align_corners);
Tensor allocate_resize(const Tensor& input, Sizes size, at::IntArrayRef options);

// The batch that two tensors broadcast to.
c10::SymInt common_batch(const Tensor& data, const char* data_name, const Tensor& coords,
                         const char* coords_name);

// Dense, with channels outermost or innermost.
Tensor allocate_dense(Sizes shape, const at::TensorOptions& options, bool channels_last);

// Whether resize treats `input`, and makes its result, as channels-last.
bool resizes_channels_last(const Tensor& input);

}  // namespace gridwarp::ops
