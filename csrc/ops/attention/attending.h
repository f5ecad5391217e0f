// One call of deformable attention: its checks, and its form for a back end.
#pragma once

#include "ops/common/primitives.h"

namespace gridwarp::ops {

// The arguments of attend().
struct AttentionOperands {
  Tensor value;
  Sizes shapes;
  Tensor locations, weights;
  at::IntArrayRef points;
  LevelTensors level_tensors{};

  int64_t rank() const { return locations.sym_size(-1).guard_int(__FILE__, __LINE__); }
  Sizes shape_of(size_t level) const { return shapes.slice(level * rank(), rank()); }
};

// What needs no level: devices, dtypes, and the axes of the tensors. `point_axes` is 2 where levels
// have an axis of their own.
void check_attention_tensors(const AttentionOperands& call, int64_t point_axes);

// All checks. Returns the shape of the result.
std::vector<c10::SymInt> check_attention(const AttentionOperands& call);

// The kernels find taps in the type of their sums. So if the positions need float64, the values
// must become that too.
bool needs_double_values(const AttentionOperands& call);

HeadView heads_of(const Tensor& tensor);

// The checks and the kernels of _attend and _attend_backward.
Tensor compute_attention(AttentionOperands call);
std::tuple<Tensor, Tensor, Tensor> compute_attention_gradients(AttentionOperands call,
                                                               const Tensor& grad,
                                                               std::array<bool, 3> wanted);

// A back end's call, from arguments that are checked. `attention` points into `levels`.
struct AttentionCall {
  explicit AttentionCall(const AttentionOperands& call);

  std::vector<Level> levels;
  Attention attention;
};

}  // namespace gridwarp::ops
