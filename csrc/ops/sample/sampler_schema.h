// The arguments that the public samplers share. They spell out SampleOptions, in its order.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <string_view>

namespace gridwarp::ops {

using Name = std::string_view;
using Flag = std::optional<bool>;
using Fill = at::ArrayRef<double>;

// The types of the options that follow `fill`, which every sampler takes. A later option must come
// after those that are an operator's `Own`, here and in its schema.
template <template <class...> class Operator, class... Own>
using WithLastOptions = Operator<double, bool, bool, Name, Name, Own...>;

inline std::string sampler_options(bool has_pixel_coords, bool has_fill) {
  return c10::str(R"(str mode="bilinear", str padding_mode="zeros", bool? align_corners=None, )",
                  has_pixel_coords ? "bool pixel_coords=False, " : "", R"(str indexing="xy", )",
                  has_fill ? "float[1] fill=0.0, " : "",
                  "float cubic_coeff_a=-0.75, bool channels_last=False, bool prefilter=True, ",
                  R"(str nearest_mode="round_half_even", str extent="all")");
}

}  // namespace gridwarp::ops
