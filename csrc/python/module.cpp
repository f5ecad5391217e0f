// The extension module gridwarp._C. It is linked with csrc/ops, so loading it registers the
// operators.
#include <pybind11/stl.h>

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "ops/common/device_call.h"
#include "ops/common/warning.h"
#include "ops/sample/sampling.h"
#include "python/eager.h"
#include "python/patch/override.h"

PYBIND11_MODULE(_C, m) {
  gridwarp::ops::warn = [](const std::string& message) {
    const pybind11::gil_scoped_acquire held;
    if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 2) < 0)
      throw pybind11::error_already_set();
  };
  PyModule_AddFunctions(m.ptr(), gridwarp::eager_functions());
  m.def("instruction_set", &gridwarp::instruction_set);
  m.def("available_instruction_set", &gridwarp::available_instruction_set);
  m.def("set_instruction_set",
        [](const std::string& name) { gridwarp::set_instruction_set(name.c_str()); });
  m.def("time_workers", [](bool is_on) {
    const auto times = std::exchange(gridwarp::ops::worker_times, {is_on});
    return std::pair(times.all, times.busiest);
  });
  m.def("choose_overrides", [](bool sampling, bool resizing, bool cuda, bool small) {
    gridwarp::patch::choose({sampling, resizing, cuda, small});
  });
  m.def("overrides", [](bool sampling, bool resizing, bool cuda) {
    return gridwarp::patch::operators_of({sampling, resizing, cuda, false});
  });
  m.def("why_left", &gridwarp::patch::why_left);
  m.def("call_watched", [](const pybind11::function& call, double limit) {
    gridwarp::ops::ScopedWatch watch(limit);
    const pybind11::object result = call();
    return watch.has_tripped ? pybind11::none() : result;
  });
  // For the Python rules, which see packed options.
  using Packed = std::vector<int64_t>;
  namespace ops = gridwarp::ops;
  m.def("reads_grid", [](const Packed& packed) {
    return ops::unpack_sampling(packed).source == gridwarp::Source::grid;
  });
  m.def("sums_batch", [](const Packed& packed) { return ops::unpack_sampling(packed).sums_batch; });
  m.def("keeping_batch", [](const Packed& packed) {
    auto options = ops::unpack_sampling(packed);
    options.sums_batch = false;
    return at::IntArrayRef(ops::pack(options)).vec();
  });
  m.def("nearest_adjoint", [](std::string_view coordinate_mode, std::string_view nearest_mode) {
    auto options = ops::parse_resize("nearest", coordinate_mode, nearest_mode, false);
    options.adjoint = true;
    return at::IntArrayRef(ops::pack(options)).vec();
  });
  m.def("cuda_version", &gridwarp::cuda::version);
  m.def("force_cuda_variant", [](const std::string& layout, int chunks) {
    gridwarp::cuda::force_variant(layout.c_str(), chunks);
  });
}
