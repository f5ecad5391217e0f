// What the files of the runtime share.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <string>

#include "mock_gpu/runtime/controls.h"
#include "native/ptx/memory.h"

namespace mock_gpu {

constexpr int kDevices = 2;
constexpr size_t kDeviceBytes = size_t{1} << 30;

// Made at its first use and never destroyed, since other libraries call the runtime while they are
// loaded and unloaded.
template <class T>
T& lasting() {
  static T& object = *new T;
  return object;
}

// Autograd has a thread for each device.
inline auto take_turn() { return std::unique_lock(lasting<std::recursive_mutex>()); }

int current_device();

// Most of CUDA's functions write their result through a pointer.
template <class T>
cudaError_t answer(T* to, std::type_identity_t<T> value) {
  *to = std::move(value);
  return cudaSuccess;
}

// Returns `error`, after noting it for cudaGetLastError and cudaGetErrorString.
cudaError_t fail(cudaError_t error, const std::string& reason);

const ptx::GlobalMemory& memory_of(int device);

// Does the work at once, unless the stream is being captured. A ptx::Fault becomes an error.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

}  // namespace mock_gpu
