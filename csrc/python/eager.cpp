// grid_sample for plain eager calls. torch.ops takes several microseconds to match ten arguments to
// a schema, which is longer than a small image takes to sample.
#include "python/eager.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>

namespace gridwarp {
namespace {

using Name = std::string_view;
using Signature = at::Tensor(const at::Tensor&, const at::Tensor&, Name, Name, std::optional<bool>,
                             bool, Name, at::ArrayRef<double>, double, bool);

bool is_name(PyObject* object) {
  return PyUnicode_CheckExact(object) && PyUnicode_IS_ASCII(object);
}

Name name_of(PyObject* object) {
  return {static_cast<const char*>(PyUnicode_DATA(object)),
          static_cast<size_t>(PyUnicode_GET_LENGTH(object))};
}

bool is_observed() {
  return at::impl::torch_function_mode_enabled() ||
         c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer);
}

PyObject* eager_grid_sample(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  HANDLE_TH_ERRORS
  std::array<PyObject*, 10> given{};
  TORCH_CHECK_TYPE(count == std::ssize(given), "gridwarp: expected 10 arguments, but got ", count);
  std::copy_n(arguments, count, given.begin());
  const auto [input, grid, mode, padding, align, pixels, indexing, fill, a, channels_last] = given;
  const bool plain = THPVariable_CheckExact(input) && THPVariable_CheckExact(grid) &&
                     is_name(mode) && is_name(padding) && is_name(indexing) &&
                     (align == Py_None || PyBool_Check(align)) && PyBool_Check(pixels) &&
                     PyBool_Check(channels_last) && PyFloat_CheckExact(fill) &&
                     PyFloat_CheckExact(a);
  if (!plain || is_observed()) Py_RETURN_NONE;

  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow("gridwarp::grid_sample", "")
                             .typed<Signature>();
  at::Tensor result;
  {
    // The caller holds the arguments, and these reads change nothing.
    const pybind11::gil_scoped_release released;
    result = op.call(THPVariable_Unpack(input), THPVariable_Unpack(grid), name_of(mode),
                     name_of(padding), align == Py_True, pixels == Py_True, name_of(indexing),
                     {PyFloat_AS_DOUBLE(fill)}, PyFloat_AS_DOUBLE(a), channels_last == Py_True);
  }
  return THPVariable_Wrap(std::move(result));
  END_HANDLE_TH_ERRORS
}

}  // namespace

PyMethodDef* eager_functions() {
  // CPython's own convention for fast calls takes a function of another type.
  const auto function =
      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(eager_grid_sample));
  static PyMethodDef table[] = {{"eager_grid_sample", function, METH_FASTCALL, nullptr}, {}};
  return table;
}

}  // namespace gridwarp
