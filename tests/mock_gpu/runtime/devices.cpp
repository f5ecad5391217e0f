// Two devices that look like H100s with little memory, and the state of errors.
#include <cstring>
#include <utility>

#include "mock_gpu/runtime/shared.h"

namespace mock_gpu {
namespace {

int processors = 132;
thread_local int current = 0;
thread_local cudaError_t last_error = cudaSuccess;
thread_local std::string last_reason;

}  // namespace

int current_device() { return current; }

cudaError_t fail(cudaError_t error, const std::string& reason) {
  last_reason = reason;
  return last_error = error;
}

extern "C" {

void mock_gpu_set_processors(int count) { processors = count; }

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorString(cudaError_t) { return last_reason.c_str(); }

cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, kDevices); }
cudaError_t cudaGetDevice(int* device) { return answer(device, current); }
cudaError_t cudaSetDevice(int device) { return answer(&current, device); }
cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return answer(can, 0); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return answer(value, attribute == cudaDevAttrMultiProcessorCount ? processors : 0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  cudaDeviceProp& p = *properties = {};
  strcpy(p.name, "mock GPU");
  p.major = 9;
  p.totalGlobalMem = kDeviceBytes;
  p.l2CacheSize = 4096;  // so that tiny tensors can pass it
  p.multiProcessorCount = processors;
  p.warpSize = 32;
  p.maxThreadsPerMultiProcessor = 2048;
  p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = 1024;
  p.maxThreadsDim[2] = 64;
  p.maxGridSize[0] = INT32_MAX;
  p.maxGridSize[1] = p.maxGridSize[2] = UINT16_MAX;
  return cudaSuccess;
}

// torch also asks the driver whether a device has a context. Each always has.

int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* is_active) {
  *flags = 0;
  return answer(is_active, 1);
}

int cuCtxGetCurrent(void** context) { return answer(context, &current); }
}

}  // namespace mock_gpu
