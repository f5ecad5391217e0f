// The options of the public samplers. Their schemas and C++ signatures are made from one table.
#pragma once

#include "ops/common/primitives.h"

namespace gridwarp::ops {

using Name = std::string_view;
using Flag = std::optional<bool>;
using Fill = at::ArrayRef<double>;

enum Sampler : uint8_t { kGridSample = 1, kWarpAffine = 2, kWarpFlow = 4, kSplat = 8 };

// `Type` is how the dispatcher passes it, and `Lacking` has the samplers that do not take it.
template <auto Member, class Type, int Lacking = 0>
struct Option {
  using Argument = Type;
  static constexpr int kLacking = Lacking;
  const char* schema;

  static void set(SampleOptions& options, Type given) {
    if constexpr (std::is_same_v<Type, Flag>) {
      options.*Member = given == true;
    } else if constexpr (std::is_same_v<Type, Fill>) {
      options.*Member = given.vec();
    } else {
      options.*Member = given;
    }
  }
};

// Saved programs embed the schemas, so only append.
constexpr std::tuple kOptions{
    Option<&SampleOptions::mode, Name>{R"(str mode="bilinear")"},
    Option<&SampleOptions::padding_mode, Name>{R"(str padding_mode="zeros")"},
    Option<&SampleOptions::align_corners, Flag>{"bool? align_corners=None"},
    Option<&SampleOptions::pixel_coords, bool, kWarpFlow>{"bool pixel_coords=False"},
    Option<&SampleOptions::indexing, Name>{R"(str indexing="xy")"},
    Option<&SampleOptions::fill, Fill, kSplat>{"float[1] fill=0.0"},
    Option<&SampleOptions::cubic_coeff_a, double>{"float cubic_coeff_a=-0.75"},
    Option<&SampleOptions::channels_last, bool>{"bool channels_last=False"},
    Option<&SampleOptions::prefilter, bool>{"bool prefilter=True"},
    Option<&SampleOptions::nearest_mode, Name>{R"(str nearest_mode="round_half_even")"},
    Option<&SampleOptions::extent, Name>{R"(str extent="all")"},
    Option<&SampleOptions::antialias, bool, ~kWarpAffine>{"bool antialias=False"},
};

template <Sampler S>
constexpr auto options_of() {
  const auto own = []<class O>(O option) {
    if constexpr ((O::kLacking & S) == 0) return std::tuple(option);
    if constexpr ((O::kLacking & S) != 0) return std::tuple();
  };
  return std::apply([&](auto... all) { return std::tuple_cat(own(all)...); }, kOptions);
}

}  // namespace gridwarp::ops
