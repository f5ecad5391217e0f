// Device memory is host memory under another address, at which the host cannot touch it.
#include <array>
#include <cstdlib>
#include <cstring>

#include "mock_gpu/runtime/shared.h"

namespace mock_gpu {
namespace {

constexpr uintptr_t kDeviceBit = uintptr_t{1} << 54;
constexpr size_t kAlignment = 512;

using Memories = std::array<ptx::GlobalMemory, kDevices>;

uintptr_t number_of(const void* address) { return reinterpret_cast<uintptr_t>(address); }

// NOLINTNEXTLINE(performance-no-int-to-ptr)
void* address_of(uintptr_t number) { return reinterpret_cast<void*>(number); }

}  // namespace

const ptx::GlobalMemory& memory_of(int device) { return lasting<Memories>()[device]; }

void share_memory(std::span<char> block) {
  lasting<Memories>()[current_device()].add(number_of(block.data()), block);
}

extern "C" {

void* mock_gpu_host_address(const void* address) {
  return address_of(number_of(address) & ~kDeviceBit);
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  const auto turn = take_turn();
  void* block = nullptr;
  if (bytes > kDeviceBytes || posix_memalign(&block, kAlignment, bytes) != 0) {
    return fail(cudaErrorInvalidValue, "too large for the mock GPU");
  }
  // All ones is NaN, so that nothing can count on fresh memory being zero.
  memset(block, 0xff, bytes);
  *address = address_of(number_of(block) | kDeviceBit);
  lasting<Memories>()[current_device()].add(number_of(*address),
                                            {static_cast<char*>(block), bytes});
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  const auto turn = take_turn();
  for (ptx::GlobalMemory& memory : lasting<Memories>()) memory.remove(number_of(address));
  free(mock_gpu_host_address(address));
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* unused, size_t* total) {
  return answer(unused, *total = kDeviceBytes);
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  return answer(address, malloc(bytes));
}

cudaError_t cudaFreeHost(void* address) {
  free(address);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  *attributes = {};
  if ((number_of(address) & kDeviceBit) != 0) attributes->type = cudaMemoryTypeDevice;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return enqueue(stream,
                 [=] { memmove(mock_gpu_host_address(to), mock_gpu_host_address(from), bytes); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=, device = current_device()] {
    memset(memory_of(device).find(number_of(to), bytes), value, bytes);
  });
}
}

}  // namespace mock_gpu
