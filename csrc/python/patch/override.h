// The patch's kernels for ATen's operators. Each stands in front of the original kernel, and hands
// it every call that is not plainly valid, or that gridwarp would not win. So the errors, and
// everything above the kernels, stay torch's own.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

#include "ops/common/primitives.h"

namespace gridwarp::patch {

using at::Tensor;

struct Choices {
  bool sampling, resizing;
  bool cuda;
  bool small;  // also take the calls that the original does faster
};

// Holds for the whole process, until the next call. Callers must take turns.
void choose(Choices parsed);
Choices chosen();

// For `gridwarp check`: the name and dispatch key of each operator that these would speed up.
std::vector<std::pair<std::string, std::string>> operators_of(Choices choices);
// Why this thread's last call was left to the original, or null if it was taken.
const char* why_left();

inline constexpr const char* kNoGain = "no gain at this size and layout";
inline constexpr const char* kOtherForm = "its dtype or shape";

// One call of an operator. A kernel ends it with exactly one of give(), leave() and
// run_original().
class Call {
 public:
  Call(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack,
       const c10::SafeKernelFunction& original)
      : op_(op),
        keys_(keys),
        stack_(stack),
        original_(original),
        first_(stack.size() - op.schema().arguments().size()) {}

  // An argument, or once the call has ended, a result.
  c10::IValue& operator[](size_t i) const { return stack_[first_ + i]; }
  const Tensor& tensor(size_t i) const { return (*this)[i].toTensor(); }
  size_t count() const { return stack_.size() - first_; }

  void give(std::initializer_list<Tensor> results) const;
  void leave(const char* reason) const;
  void run_original() const { original_.callBoxed(op_, keys_, &stack_); }
  // The result of another kernel of this operator. It does not end the call.
  Tensor ask(const c10::KernelFunction& kernel) const;

 private:
  const c10::OperatorHandle& op_;
  c10::DispatchKeySet keys_;
  torch::jit::Stack& stack_;
  const c10::SafeKernelFunction& original_;
  size_t first_;
};

struct Override {
  std::string name;  // within aten
  std::function<void(const Call&)> kernel;
  bool is_for_autograd = false;  // it replaces the device's Autograd kernel
  bool is_for_cpu_alone = false;
  bool only_adds_derivatives = false;
};

std::vector<Override> grid_sampler_overrides();
std::vector<Override> affine_grid_overrides();
std::vector<Override> upsample_overrides();

// Whether it has `rank` spatial axes, float elements, and lengths that our kernels take.
bool is_plain_image(const Tensor& tensor, int64_t rank, bool takes_bytes = false);

}  // namespace gridwarp::patch
