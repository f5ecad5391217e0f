// Stands in for the CUDA back end in a build without it, so that the glue is the same for both.
#include <stdexcept>

#include "cuda/backend.h"

namespace gridwarp::cuda {
namespace {

[[noreturn]] void refuse() {
  throw std::runtime_error(
      "gridwarp: this build has no CUDA kernels, because " GRIDWARP_WHY_ABSENT
      " when it was made. To get them, put the CUDA Toolkit's nvcc on PATH, leave GRIDWARP_CUDA "
      "unset, and run `pip install --force-reinstall --no-deps --no-cache-dir .` in gridwarp's "
      "source folder. CPU tensors still work");
}

}  // namespace

const Backend& backend() { refuse(); }
const char* version() { return nullptr; }
int processor_count(int /*device*/) { refuse(); }
void force_variant(const char* /*layout*/, int /*chunks*/) { refuse(); }

}  // namespace gridwarp::cuda
