// The direct call of grid_sample from Python.
#pragma once

#include <Python.h>

namespace gridwarp {

// eager_grid_sample takes grid_sample's arguments in order. It returns None unless they have their
// plainest types, and no tracer or torch-function mode is watching.
PyMethodDef* eager_functions();

}  // namespace gridwarp
