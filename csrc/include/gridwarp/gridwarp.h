// gridwarp's operators for C++. They mirror the Python functions; see docs/reference.md.
// Linking the library also registers torch.ops.gridwarp for TorchScript.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>
#include <vector>

#define GRIDWARP_API __attribute__((visibility("default")))

namespace gridwarp {

struct SampleOptions {
  std::string_view mode = "bilinear";
  std::string_view padding_mode = "zeros";  // or one per axis, as in "border,circular"
  bool align_corners = false;
  bool pixel_coords = false;
  std::string_view indexing = "xy";
  std::vector<double> fill;  // none, one value, or one per channel
  double cubic_coeff_a = -0.75;
  bool channels_last = false;
  bool prefilter = true;
  std::string_view nearest_mode = "round_half_even";
  std::string_view extent = "all";
  bool antialias = false;  // for warp_affine alone
};

GRIDWARP_API at::Tensor grid_sample(const at::Tensor& input, const at::Tensor& grid,
                                    const SampleOptions& options = {});

GRIDWARP_API at::Tensor warp_affine(const at::Tensor& input, const at::Tensor& theta,
                                    at::OptionalSymIntArrayRef size = std::nullopt,
                                    const SampleOptions& options = {});

// A flow is in pixels whatever options.pixel_coords says.
GRIDWARP_API at::Tensor warp_flow(const at::Tensor& input, const at::Tensor& flow,
                                  const SampleOptions& options = {});

GRIDWARP_API at::Tensor splat(const at::Tensor& values, const at::Tensor& grid,
                              c10::SymIntArrayRef size, const SampleOptions& options = {});

GRIDWARP_API at::Tensor affine_grid(const at::Tensor& theta, c10::SymIntArrayRef size,
                                    bool align_corners = false);

// An empty `coordinate_mode` is "asymmetric" for nearest, and "half_pixel" for the other modes.
GRIDWARP_API at::Tensor resize(const at::Tensor& input, c10::SymIntArrayRef size,
                               std::string_view mode = "nearest",
                               std::string_view coordinate_mode = "",
                               std::string_view nearest_mode = "floor", bool prefilter = true,
                               bool antialias = false, double cubic_coeff_a = -0.75);

// Without `byte_weights`, a uint8 image is rounded once, and lacks the bits of F.interpolate.
GRIDWARP_API at::Tensor interpolate(const at::Tensor& input,
                                    at::OptionalSymIntArrayRef size = std::nullopt,
                                    std::optional<at::ArrayRef<double>> scale_factor = std::nullopt,
                                    std::string_view mode = "nearest",
                                    std::optional<bool> align_corners = std::nullopt,
                                    std::optional<bool> recompute_scale_factor = std::nullopt,
                                    bool antialias = false, bool byte_weights = true);

GRIDWARP_API at::Tensor resize_argmax(const at::Tensor& input, c10::SymIntArrayRef size,
                                      std::string_view mode = "bilinear",
                                      std::string_view coordinate_mode = "half_pixel");

GRIDWARP_API at::Tensor spline_filter(const at::Tensor& input, std::string_view mode = "bspline3",
                                      std::string_view padding_mode = "reflection",
                                      bool align_corners = false);

// `kernels` has an entry for each spatial axis.
GRIDWARP_API at::Tensor separable_filter(const at::Tensor& input,
                                         const c10::List<std::optional<at::Tensor>>& kernels,
                                         std::string_view padding_mode = "reflection",
                                         bool align_corners = false,
                                         at::ArrayRef<double> fill = {});

// `spatial_shapes` has the shapes of all levels in one list, as in {H0, W0, H1, W1}.
GRIDWARP_API at::Tensor deformable_attention(
    const at::Tensor& value, c10::SymIntArrayRef spatial_shapes,
    const at::Tensor& sampling_locations, const at::Tensor& attention_weights,
    at::OptionalIntArrayRef points_per_level = std::nullopt);

// `stride`, `padding` and `dilation` have one entry, or one per spatial axis.
GRIDWARP_API at::Tensor deform_conv2d(const at::Tensor& input, const at::Tensor& offset,
                                      const at::Tensor& weight,
                                      const std::optional<at::Tensor>& bias = std::nullopt,
                                      at::IntArrayRef stride = 1, at::IntArrayRef padding = 0,
                                      at::IntArrayRef dilation = 1,
                                      const std::optional<at::Tensor>& mask = std::nullopt);

}  // namespace gridwarp
