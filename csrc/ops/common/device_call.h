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

}  // namespace gridwarp::ops
