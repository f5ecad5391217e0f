// The one autograd node. It is written by hand, as PyTorch's own are, because
// torch::autograd::Function does not work under torch.func.
#pragma once

#include <vector>

#include "ops/common/primitives.h"

namespace gridwarp::ops {

// What a backward formula needs from its forward call.
struct Saved {
  std::vector<Tensor> tensors;
  std::vector<c10::SymInt> size;
  std::vector<int64_t> options;
  std::vector<double> constants;
};

// For each input, whether its gradient is asked for.
using Wanted = c10::SmallVector<bool, 4>;

// Gives the gradient of each input. It must depend on nothing else: compiled autograd traces it.
using Formula = std::vector<Tensor> (*)(const Tensor& grad, const Saved& saved,
                                        const Wanted& wanted);

// Makes `formula` the way back from `output` to any number of `inputs`.
void record(const Tensor& output, at::TensorList inputs, const char* name, Formula formula,
            Saved saved);

}  // namespace gridwarp::ops
