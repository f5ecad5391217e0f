// Holds a formula and what it saved, for the autograd engine and for compiled autograd.
#include "ops/common/node.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include "ops/common/checks.h"

namespace gridwarp::ops {
namespace {

namespace autograd = torch::autograd;
namespace compiled = torch::dynamo::autograd;
using autograd::variable_list;

// Flattens values for compiled autograd, which needs their types as well.
struct Arguments {
  template <class T>
  void add(const T& value) {
    values.push_back(compiled::IValuePacker<T>::pack(value));
    types.push_back(compiled::IValuePacker<T>::packed_type());
  }

  std::vector<c10::IValue> values;
  std::vector<at::TypePtr> types;
};

variable_list evaluate(Formula formula, const variable_list& grads, const Saved& saved,
                       const Wanted& wanted) {
  if (!grads[0].defined() || std::ranges::count(wanted, true) == 0)
    return variable_list(wanted.size());
  check_dense(grads[0], "grad");
  return formula(grads[0], saved, wanted);
}

class FormulaNode final : public autograd::Node {
 public:
  FormulaNode(const char* name, Formula formula, Saved saved)
      : name_(name), formula_(formula), saved_(std::move(saved)) {
    for (const Tensor& tensor : saved_.tensors) tensors_.emplace_back(tensor, /*is_output=*/false);
    saved_.tensors.clear();
  }

  std::string name() const override { return name_; }

  variable_list apply(variable_list&& grads) override {
    const std::scoped_lock lock(mutex_);
    return evaluate(formula_, grads, unpacked(), wanted());
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (auto& tensor : tensors_) tensor.reset_data();
  }

  void compiled_args(compiled::CompiledNodeArgs& args) const override {
    args.collect(name());
    args.collect(tensors_, /*is_output=*/false);
    args.collect(saved_.size);
    args.collect(saved_.options);
    args.collect(saved_.constants);
  }

  variable_list apply_with_saved(const variable_list& grads,
                                 compiled::SwapSavedVariables& swap) override {
    swap.before(tensors_);
    swap.before(saved_.size);
    const Saved saved = unpacked();
    Arguments arguments;
    arguments.add(saved.tensors);
    arguments.add(saved.size);
    // The cache key fixes the rest, so the function can hold it.
    const auto function = [formula = formula_, wanted = wanted(), options = saved.options,
                           constants = saved.constants](const variable_list& incoming,
                                                        const std::vector<c10::IValue>& given) {
      const Saved now{compiled::IValuePacker<variable_list>::unpack(given[0]),
                      compiled::IValuePacker<std::vector<c10::SymInt>>::unpack(given[1]), options,
                      constants};
      return evaluate(formula, incoming, now, wanted);
    };
    const auto& python = compiled::getPyCompilerInterface();
    const auto bound =
        python->bind_function(swap.get_py_compiler(), name(), function, arguments.types,
                              /*is_custom_function=*/true, /*is_traceable=*/true);
    const auto metadata =
        compiled::IValuePacker<std::vector<std::optional<autograd::InputMetadata>>>::pack(
            compiled::get_input_metadata(next_edges()));
    auto results = python->call_function(swap.get_py_compiler(), "apply_functional", bound, grads,
                                         arguments.values, metadata);
    swap.after(tensors_);
    swap.after(saved_.size);
    return results;
  }

 private:
  Saved unpacked() const {
    Saved saved = saved_;
    for (const auto& tensor : tensors_) saved.tensors.push_back(tensor.unpack());
    return saved;
  }

  Wanted wanted() const {
    Wanted flags(num_outputs());
    for (size_t i = 0; i < flags.size(); ++i) flags[i] = task_should_compute_output(i);
    return flags;
  }

  const char* name_;
  Formula formula_;
  Saved saved_;  // without its tensors
  std::vector<autograd::SavedVariable> tensors_;
};

// Nodes are held by shared_ptr in older releases of torch, and by intrusive_ptr in newer ones.
template <class Node, class Handle = decltype(autograd::Edge::function), class... Args>
Handle make_node(Args&&... args) {
  if constexpr (std::is_same_v<Handle, std::shared_ptr<autograd::Node>>) {
    return Handle(new Node(std::forward<Args>(args)...), [](auto* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<Node>(std::forward<Args>(args)...);
  }
}

}  // namespace

void record(const Tensor& output, at::TensorList inputs, const char* name, Formula formula,
            Saved saved) {
  const auto node = make_node<FormulaNode>(name, formula, std::move(saved));
  node->set_next_edges(autograd::collect_next_edges(inputs));
  autograd::set_history(output, node);
}

}  // namespace gridwarp::ops
