// grid_sample for plain eager calls. torch.ops takes several microseconds to match the arguments to
// a schema, which is longer than a small image takes to sample.
#include "python/eager.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>

#include "ops/sample/sampler_schema.h"

namespace gridwarp {
namespace {

// How the plainest Python value of each argument type is recognised, and read.
template <class T>
struct Plain;

template <>
struct Plain<const at::Tensor&> {
  static bool matches(PyObject* object) { return THPVariable_CheckExact(object); }
  static const at::Tensor& read(PyObject* object) { return THPVariable_Unpack(object); }
};

template <>
struct Plain<ops::Name> {
  static bool matches(PyObject* object) {
    return PyUnicode_CheckExact(object) && PyUnicode_IS_ASCII(object);
  }
  static ops::Name read(PyObject* object) {
    return {static_cast<const char*>(PyUnicode_DATA(object)),
            static_cast<size_t>(PyUnicode_GET_LENGTH(object))};
  }
};

template <>
struct Plain<bool> {
  static bool matches(PyObject* object) { return PyBool_Check(object); }
  static bool read(PyObject* object) { return object == Py_True; }
};

template <>
struct Plain<ops::Flag> : Plain<bool> {
  static bool matches(PyObject* object) { return object == Py_None || PyBool_Check(object); }
};

template <>
struct Plain<double> {
  static bool matches(PyObject* object) { return PyFloat_CheckExact(object); }
  static double read(PyObject* object) { return PyFloat_AS_DOUBLE(object); }
};

template <>
struct Plain<ops::Fill> : Plain<double> {
  static std::array<double, 1> read(PyObject* object) { return {Plain<double>::read(object)}; }
};

bool is_observed() {
  return at::impl::torch_function_mode_enabled() ||
         c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer);
}

template <class... Arguments, size_t... I>
PyObject* call_if_plain(PyObject* const* given, std::index_sequence<I...>) {
  if (!(Plain<Arguments>::matches(given[I]) && ...) || is_observed()) Py_RETURN_NONE;
  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow("gridwarp::grid_sample", "")
                             .typed<at::Tensor(Arguments...)>();
  at::Tensor result;
  {
    // The caller holds the arguments, and these reads change nothing.
    const pybind11::gil_scoped_release released;
    result = op.call(Plain<Arguments>::read(given[I])...);
  }
  return THPVariable_Wrap(std::move(result));
}

PyObject* eager_grid_sample(PyObject* /*module*/, PyObject* const* given, Py_ssize_t count) {
  HANDLE_TH_ERRORS
  const auto call = [&]<class... O>(O...) {
    constexpr Py_ssize_t kCount = 2 + sizeof...(O);
    TORCH_CHECK_TYPE(count == kCount, "gridwarp: expected ", kCount, " arguments, but got ", count);
    return call_if_plain<const at::Tensor&, const at::Tensor&, typename O::Argument...>(
        given, std::make_index_sequence<kCount>{});
  };
  return std::apply(call, ops::options_of<ops::kGridSample>());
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
