// The extension module gridwarp._C. Loading it also loads the library that registers the operators.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cpu/backend.h"
#include "python/eager.h"

#ifdef GRIDWARP_WITH_CUDA
#include "cuda/backend.h"
#endif

PYBIND11_MODULE(_C, m) {
  m.attr("torch_version") = GRIDWARP_TORCH_VERSION;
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
