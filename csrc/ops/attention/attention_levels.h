// Deformable attention as one call of _sample per level. It is much slower than the fused kernels,
// but has derivatives of every order, in both modes.
#pragma once

#include "ops/attention/attending.h"

namespace gridwarp::ops {

// The change of the result for the changes of the three tensors, any of which may be undefined.
Tensor attention_tangent(const AttentionOperands& call, const Tensor& d_value,
                         const Tensor& d_locations, const Tensor& d_weights);

// As attend_backward().
std::tuple<Tensor, Tensor, Tensor> composed_attention_gradients(const AttentionOperands& call,
                                                                const Tensor& grad,
                                                                std::array<bool, 3> wanted);

}  // namespace gridwarp::ops
