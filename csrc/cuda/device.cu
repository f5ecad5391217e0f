// Questions to the CUDA runtime, and its errors in words that say what to do.
#include <stdexcept>
#include <string>

#include "cuda/backend.h"
#include "cuda/launch.h"

namespace gridwarp::cuda {
namespace {

std::string version_name(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::string explanation(cudaError_t status) {
  if (status == cudaErrorNoKernelImageForDevice) {
    return "this build has no kernels for this GPU. Reinstall gridwarp with the GPU visible, or "
           "with its compute capability in TORCH_CUDA_ARCH_LIST";
  }
  // The second means that the GPU needs our PTX, which the driver is too old to compile.
  if (status != cudaErrorInsufficientDriver && status != cudaErrorUnsupportedPtxVersion) {
    return std::string("CUDA error: ") + cudaGetErrorString(status);
  }
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return "this build needs an NVIDIA driver for CUDA " + version_name(CUDART_VERSION) + ", but " +
         (driver == 0 ? "found none" : "the driver supports only CUDA " + version_name(driver)) +
         ". Update the driver, or reinstall gridwarp with an nvcc no newer than the driver. CPU "
         "tensors still work";
}

}  // namespace

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error("gridwarp: " + explanation(status));
}

const char* version() { return GRIDWARP_CUDA_VERSION; }

int processor_count(int device) {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
  return count;
}

}  // namespace gridwarp::cuda
