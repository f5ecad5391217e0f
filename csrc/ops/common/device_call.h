// One call into the back end of a device.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <vector>

#include "core/problem.h"

namespace gridwarp::ops {

class DeviceCall final : public Runtime {
 public:
  explicit DeviceCall(c10::Device device);

  const Backend& backend() const { return *backend_; }
  void* scratch(int64_t bytes) override;
  void run(int workers, Worker worker, void* state) override;

 private:
  c10::DeviceGuard guard_;
  const Backend* backend_;
  std::vector<at::Tensor> scratch_;
};

// Page faults dominate the time to fill a large fresh CPU tensor, and huge pages need far fewer.
void advise_huge_pages(const at::Tensor& fresh);

// For benchmarks of more threads than the machine has. While it is on, this thread's calls run
// their workers one after another, and add up the seconds of all, and of the busiest in each
// parallel step.
struct WorkerTimes {
  bool is_on = false;
  double all = 0, busiest = 0;
};
extern thread_local WorkerTimes worker_times;

}  // namespace gridwarp::ops
