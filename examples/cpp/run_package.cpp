// Runs an AOTInductor package whose input is one number, and prints its result. Linking gridwarp
// is all that a package with its operators needs.
// Usage: run_package MODEL.pt2 NUMBER
#include <ATen/ops/full.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: run_package MODEL.pt2 NUMBER\n";
    return 2;
  }
  torch::inductor::AOTIModelPackageLoader model(argv[1]);
  const at::Tensor result = model.run({at::full({1}, std::stod(argv[2]))})[0].flatten();
  std::cout.precision(9);
  for (int64_t i = 0; i < result.numel(); ++i) std::cout << result[i].item<double>() << '\n';
}
