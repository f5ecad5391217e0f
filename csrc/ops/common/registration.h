// Registers an operator under every dispatch key that it needs.
//
// Saved programs embed the schemas, so each may only gain trailing arguments with defaults.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <string>

namespace gridwarp::ops {

template <auto Function>
void register_for(torch::Library& m, const std::string& schema,
                  std::initializer_list<c10::DispatchKey> keys) {
  const std::string name = schema.substr(0, schema.find('('));
  for (const auto key : keys) m.impl(name.c_str(), torch::dispatch(key, TORCH_FN(Function)));
}

// A public operator is composed of primitives, and gets its derivatives from theirs.
template <auto Composite>
void define_public(torch::Library& m, const std::string& schema) {
  using Key = c10::DispatchKey;
  m.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
  // Without the second key, vmap would loop over the samples and not reach the primitives' rules.
  register_for<Composite>(m, schema,
                          {Key::CompositeImplicitAutograd, Key::FuncTorchBatchedDecomposition});
}

// `Allocate` checks the arguments and returns the uninitialised result, which is all that Meta
// needs. `Run` also fills it. `Autograd` records the way back, and carries tangents forward.
template <auto Allocate, auto Run, auto Autograd>
void define_primitive(torch::Library& m, const std::string& schema) {
  using Key = c10::DispatchKey;
  m.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
  register_for<Allocate>(m, schema, {Key::Meta});
  register_for<Run>(m, schema, {Key::CPU, Key::CUDA});
  register_for<Autograd>(m, schema, {Key::Autograd});
}

template <class Signature>
auto find_operator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

}  // namespace gridwarp::ops
