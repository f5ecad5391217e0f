// Lends a back end torch's threads, allocator and stream.
#include "ops/common/device_call.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <sys/mman.h>
#include <torch/csrc/stable/c/shim.h>

#include <chrono>
#include <cstdlib>
#include <string_view>

#include "cpu/backend.h"
#include "cuda/backend.h"

namespace gridwarp::ops {

thread_local WorkerTimes worker_times;

namespace {

void time_workers(int workers, Runtime::Worker worker, void* state) {
  using Clock = std::chrono::steady_clock;
  double longest = 0;
  for (int number = 0; number < workers; ++number) {
    const auto start = Clock::now();
    worker(number, number + 1, state);
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    worker_times.all += seconds;
    longest = std::max(longest, seconds);
  }
  worker_times.busiest += longest;
}

}  // namespace

DeviceCall::DeviceCall(c10::Device device) : guard_(device), backend_(&cpu_backend()) {
  if (device.is_cpu()) {
    processors = at::in_parallel_region() ? 1 : at::get_num_threads();
    helps = !worker_times.is_on;
    return;
  }
  backend_ = &cuda::backend();
  processors = cuda::processor_count(device.index());
  // This names no CUDA header or library, so one glue fits the CPU and CUDA builds of a torch.
  stream = c10::impl::getDeviceGuardImpl(device.type())->getStream(device).native_handle();
  deterministic = at::globalContext().deterministicAlgorithms();
}

void* DeviceCall::scratch(int64_t bytes) {
  scratch_.push_back(at::empty({bytes}, at::dtype(at::kByte).device(guard_.current_device())));
  advise_huge_pages(scratch_.back());
  return scratch_.back().mutable_data_ptr();
}

// Unlike at::parallel_for, this reaches torch's pool without compiling against OpenMP.
void DeviceCall::run(int workers, Worker worker, void* state) {
  if (!helps) return time_workers(workers, worker, state);
  TORCH_CHECK(torch_parallel_for(0, workers, 1, worker, state) == AOTI_TORCH_SUCCESS,
              "gridwarp: a kernel failed in one of torch's threads, which has logged the cause");
}

void advise_huge_pages([[maybe_unused]] const at::Tensor& fresh) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  static const bool is_wanted = [] {
    const char* setting = std::getenv("GRIDWARP_HUGE_PAGES");
    return setting == nullptr || std::string_view(setting) != "0";
  }();
  size_t bytes = fresh.nbytes();
  if (!is_wanted || !fresh.is_cpu() || bytes < 2 * kHugePage) return;
  void* start = fresh.mutable_data_ptr();
  std::align(kHugePage, kHugePage, start, bytes);
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace gridwarp::ops
