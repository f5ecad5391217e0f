// Runs a TorchScript model that uses torch.ops.gridwarp, forward and backward, without Python.
// Usage: example tests/fixtures/every_operator.pt
#include <gridwarp/gridwarp.h>
#include <torch/csrc/jit/serialization/import.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: example MODEL.pt\n";
    return 2;
  }
  auto model = torch::jit::load(argv[1]);
  const auto stored = [&](const char* name) { return model.attr(name).toTensor(); };
  const at::Tensor image = stored("image").clone().requires_grad_();
  const at::Tensor output = model.forward({image}).toTensor();
  output.sum().backward();

  // The operators can also be called directly.
  const at::Tensor still = gridwarp::warp_flow(image, image.new_zeros({1, 2, 4, 5}),
                                               {.mode = "bicubic", .padding_mode = "border"});

  const bool right = output.allclose(stored("expected"), 1e-4, 1e-5) &&
                     image.grad().allclose(stored("expected_grad"), 1e-4, 1e-5) &&
                     still.equal(image);
  std::cout << (right ? "forward and backward match\n" : "the results differ\n");
  return right ? 0 : 1;
}
