// Saved programs embed these schemas, so each may only gain trailing arguments with defaults.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "ops/primitives.h"

TORCH_LIBRARY(gridwarp, m) {
  const auto define = [&](const std::string& schema) {
    m.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
  };
  const std::string stock =
      R"(str mode="bilinear", str padding_mode="zeros", bool? align_corners=None, )";
  const std::string units = "bool pixel_coords=False, ";
  const std::string indexing = R"(str indexing="xy", )";
  const std::string fill = "float[1] fill=0.0, ";
  const std::string rest = "float cubic_coeff_a=-0.75, bool channels_last=False) -> Tensor";
  define("grid_sample(Tensor input, Tensor grid, " + stock + units + indexing + fill + rest);
  define("warp_affine(Tensor input, Tensor theta, SymInt[]? size=None, " + stock + units +
         indexing + fill + rest);
  define("warp_flow(Tensor input, Tensor flow, " + stock + indexing + fill + rest);
  define("splat(Tensor values, Tensor grid, SymInt[] size, " + stock + units + indexing + rest);
  define("affine_grid(Tensor theta, SymInt[] size, bool? align_corners=None) -> Tensor");
  define(R"(resize(Tensor input, SymInt[] size, str mode="nearest", )"
         R"(str coordinate_mode="asymmetric", str nearest_mode="floor") -> Tensor)");

  const std::string packed = "int[] options, float[] constants";
  define("_sample(Tensor input, Tensor coords, SymInt[] size, " + packed + ") -> Tensor");
  define("_splat(Tensor values, Tensor coords, SymInt[] size, " + packed + ") -> Tensor");
  define("_sample_backward(Tensor grad, Tensor input, Tensor coords, " + packed +
         ", bool[2] wanted) -> (Tensor, Tensor)");
  define("_affine_grid(Tensor theta, SymInt[] size, bool align_corners) -> Tensor");
  define("_affine_grid_adjoint(Tensor grad, bool align_corners) -> Tensor");
  define("_resize(Tensor input, SymInt[] size, int[] options) -> Tensor");
}

namespace gridwarp::ops {
namespace {

template <class Signature>
auto find(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

}  // namespace

Tensor sample(const Tensor& input, const Tensor& coords, Sizes size, at::IntArrayRef options,
              Constants constants) {
  static const auto op = find<decltype(sample)>("gridwarp::_sample");
  return op.call(input, coords, size, options, constants);
}

Tensor splat(const Tensor& values, const Tensor& coords, Sizes size, at::IntArrayRef options,
             Constants constants) {
  static const auto op = find<decltype(splat)>("gridwarp::_splat");
  return op.call(values, coords, size, options, constants);
}

std::tuple<Tensor, Tensor> sample_backward(const Tensor& grad, const Tensor& input,
                                           const Tensor& coords, at::IntArrayRef options,
                                           Constants constants, std::array<bool, 2> wanted) {
  static const auto op = find<decltype(sample_backward)>("gridwarp::_sample_backward");
  return op.call(grad, input, coords, options, constants, wanted);
}

Tensor affine_grid(const Tensor& theta, Sizes size, bool align_corners) {
  static const auto op = find<decltype(affine_grid)>("gridwarp::_affine_grid");
  return op.call(theta, size, align_corners);
}

Tensor affine_grid_adjoint(const Tensor& grad, bool align_corners) {
  static const auto op = find<decltype(affine_grid_adjoint)>("gridwarp::_affine_grid_adjoint");
  return op.call(grad, align_corners);
}

Tensor resize(const Tensor& input, Sizes size, at::IntArrayRef options) {
  static const auto op = find<decltype(resize)>("gridwarp::_resize");
  return op.call(input, size, options);
}

}  // namespace gridwarp::ops
