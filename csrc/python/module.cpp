// The extension module gridwarp._C. Loading it also loads the library that registers the operators.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cpu/backend.h"
#include "ops/common/warning.h"
#include "python/eager.h"

#ifdef GRIDWARP_WITH_CUDA
#include "cuda/backend.h"
#endif

PYBIND11_MODULE(_C, m) {
  m.attr("torch_version") = GRIDWARP_TORCH_VERSION;
  gridwarp::ops::warn = [](const std::string& message) {
    const pybind11::gil_scoped_acquire held;
    if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 2) < 0)
      throw pybind11::error_already_set();
  };
  PyModule_AddFunctions(m.ptr(), gridwarp::eager_functions());
  m.def("instruction_set", &gridwarp::instruction_set);
  m.def("available_instruction_sets", &gridwarp::available_instruction_sets);
  m.def("set_instruction_set", &gridwarp::set_instruction_set);
#ifdef GRIDWARP_WITH_CUDA
  m.attr("cuda_version") = GRIDWARP_CUDA_VERSION;
  m.def("force_cuda_variant", &gridwarp::cuda::force_variant);
#else
  m.attr("cuda_version") = pybind11::none();
#endif
}
