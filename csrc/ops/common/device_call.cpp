// Lends a back end torch's threads, allocator and stream.
#include "ops/common/device_call.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <sys/mman.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <string_view>

#include "cpu/backend.h"
#include "cuda/backend.h"

namespace gridwarp::ops {

thread_local WorkerTimes worker_times;

namespace {

using Clock = std::chrono::steady_clock;

void time_workers(int workers, Runtime::Worker worker, void* state) {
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

// The time of all workers together.
Clock::duration run_in_parallel(int workers, Runtime::Worker worker, void* state) {
  struct Step {
    Runtime::Worker worker;
    void* state;
    std::atomic<Clock::rep> ticks = 0;
  } step{worker, state};
  const auto timed = [](int64_t first, int64_t end, void* shared) {
    auto& own = *static_cast<Step*>(shared);
    const auto start = Clock::now();
    own.worker(first, end, own.state);
    own.ticks += (Clock::now() - start).count();
  };
  // Unlike at::parallel_for, this reaches torch's pool without compiling against OpenMP.
  TORCH_CHECK(torch_parallel_for(0, workers, 1, timed, &step) == AOTI_TORCH_SUCCESS,
              "gridwarp: a kernel failed in one of torch's threads, which has logged the cause");
  return Clock::duration(step.ticks);
}

// Where processes share the cores, a parallel step waits milliseconds for a thread that has no
// core. So a caller adds up what its threads gain, and once they lose, it works alone for a while.
// The tasks are the same either way, and so are the results.
class ThreadAccount {
 public:
  bool works_alone(Clock::time_point now) const { return now < alone_until_; }

  void add(Clock::duration gain, Clock::time_point now) {
    credit_ = std::min(credit_ + gain, kMostCredit);
    if (credit_ >= Clock::duration::zero()) return;
    alone_until_ = now + std::min(-kRestPerLoss * credit_, kLongestRest);
    credit_ = {};
  }

 private:
  // An idle machine has its hiccups too.
  static constexpr Clock::duration kMostCredit = std::chrono::milliseconds(20);
  static constexpr Clock::duration kLongestRest = std::chrono::seconds(1);
  static constexpr int kRestPerLoss = 50;
  Clock::duration credit_ = kMostCredit;
  Clock::time_point alone_until_;
};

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

void DeviceCall::run(int workers, Worker worker, void* state) {
  if (!helps) return time_workers(workers, worker, state);
  thread_local ThreadAccount account;
  const auto start = Clock::now();
  if (account.works_alone(start)) {
    for (int number = 0; number < workers; ++number) worker(number, number + 1, state);
    return;
  }
  const auto work = run_in_parallel(workers, worker, state);
  const auto end = Clock::now();
  account.add(work - (end - start), end);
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
