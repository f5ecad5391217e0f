// Puts the overrides into the dispatcher. They stay there and are only switched off, since removing
// a kernel would free it under any thread that is running it.
#include "python/patch/override.h"

#include <torch/library.h>

#include <atomic>

#include "ops/common/checks.h"

namespace gridwarp::patch {
namespace {

// Aligned, so that every compiler reads it with one instruction.
struct alignas(sizeof(Choices)) AlignedChoices : Choices {};
std::atomic<AlignedChoices> current_parsed;
thread_local const char* last_reason = nullptr;

class SwitchedKernel final : public c10::OperatorKernel {
 public:
  SwitchedKernel(Override entry, bool Choices::* family, bool is_cuda,
                 c10::SafeKernelFunction original)
      : entry_(std::move(entry)),
        family_(family),
        is_cuda_(is_cuda),
        original_(std::move(original)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const {
    const Call call(op, keys, *stack, original_);
    const Choices now = chosen();
    now.*family_ && (now.cuda || !is_cuda_) ? entry_.kernel(call) : call.run_original();
  }

 private:
  Override entry_;
  bool Choices::* family_;
  bool is_cuda_;
  c10::SafeKernelFunction original_;
};

struct Silence final : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

template <class Use>
void for_each_override(bool is_cuda, const Use& use) {
  using Key = c10::DispatchKey;
  const Key device = is_cuda ? Key::CUDA : Key::CPU;
  const Key autograd = is_cuda ? Key::AutogradCUDA : Key::AutogradCPU;
  const auto use_all = [&](const std::vector<Override>& entries, bool Choices::* family) {
    for (const Override& entry : entries) {
      if (is_cuda && entry.is_for_cpu_alone) continue;
      use(entry, family, entry.is_for_autograd ? autograd : device);
    }
  };
  use_all(grid_sampler_overrides(), &Choices::sampling);
  use_all(affine_grid_overrides(), &Choices::sampling);
  use_all(upsample_overrides(), &Choices::resizing);
}

void install(bool is_cuda) {
  // Never freed, as other threads may outlive the static objects.
  static auto& library = *new torch::Library(torch::Library::IMPL, "aten", {}, __FILE__, __LINE__);
  Silence silence;  // torch warns of any kernel that is replaced
  const c10::WarningUtils::WarningHandlerGuard guard(&silence);
  const auto add = [&](const Override& entry, bool Choices::* family, c10::DispatchKey key) {
    const auto op =
        c10::Dispatcher::singleton().findSchemaOrThrow(("aten::" + entry.name).c_str(), "");
    auto kernel = std::make_unique<SwitchedKernel>(entry, family, is_cuda,
                                                   op.getComputedKernelForDispatchKey(key));
    library.impl(entry.name.c_str(),
                 torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::move(kernel))));
  };
  for_each_override(is_cuda, add);
}

}  // namespace

void choose(Choices parsed) {
  static bool has_cpu = false;
  static bool has_cuda = false;
  if (!std::exchange(has_cpu, true)) install(/*is_cuda=*/false);
  if (parsed.cuda && !std::exchange(has_cuda, true)) install(/*is_cuda=*/true);
  current_parsed = AlignedChoices{parsed};
}

std::vector<std::pair<std::string, std::string>> operators_of(Choices choices) {
  std::vector<std::pair<std::string, std::string>> operators;
  const auto add = [&](const Override& entry, bool Choices::* family, c10::DispatchKey key) {
    if (choices.*family && !entry.only_adds_derivatives) {
      operators.emplace_back(entry.name, c10::toString(key));
    }
  };
  for_each_override(/*is_cuda=*/false, add);
  if (choices.cuda) for_each_override(/*is_cuda=*/true, add);
  return operators;
}

Choices chosen() { return current_parsed.load(); }

const char* why_left() { return last_reason; }

void Call::leave(const char* reason) const {
  run_original();
  last_reason = reason;
}

void Call::give(std::initializer_list<Tensor> results) const {
  last_reason = nullptr;
  stack_.resize(first_);
  stack_.insert(stack_.end(), results.begin(), results.end());
}

Tensor Call::ask(const c10::KernelFunction& kernel) const {
  torch::jit::Stack copy(stack_.begin() + static_cast<int64_t>(first_), stack_.end());
  kernel.callBoxed(op_, keys_, &copy);
  return copy[0].toTensor();
}

bool is_plain_image(const Tensor& tensor, int64_t rank, bool takes_bytes) {
  const auto type = tensor.scalar_type();
  return tensor.dim() == rank + 2 && tensor.numel() > 0 &&
         (ops::is_float(type) || (takes_bytes && type == at::kByte)) &&
         std::ranges::max(tensor.sizes()) <= kMaxAxisLength;
}

}  // namespace gridwarp::patch
