// Separable work as a sequence of line passes, with the tensors between them.
#pragma once

#include <vector>

#include "ops/common/primitives.h"

namespace gridwarp::ops {

struct Passes : ParsedSeparable {
  // For each spatial axis, in the tensor's order. Without maps the axes are only prefiltered.
  std::vector<Padding> paddings;
  std::vector<AxisMap> maps;
  Constants fill;  // none, one value, or one per channel
  bool float_positions = false;
  // In place of maps: dense float64 weights, which this one dimension is correlated with.
  Tensor kernel{};  // NOLINT(readability-redundant-member-init): initialisers may leave it out
  int64_t kernel_dim = 0;

  // Both tensors are (N, C, *spatial), with elements. No tensor in between is larger than both.
  void run(const Tensor& input, const Tensor& result) const;
};

// Copies between any layouts and dtypes, and rounds as the kernels do.
void convert(const Tensor& from, const Tensor& to);

}  // namespace gridwarp::ops
