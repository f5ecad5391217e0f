// What the primitives _sample, _splat and _sample_backward have in common.
#pragma once

#include <algorithm>

#include "core/layout.h"
#include "ops/common/device_call.h"
#include "ops/common/tensors.h"

namespace gridwarp::ops {

inline bool has_fill(const SampleOptions& given) {
  return std::any_of(given.fill.begin(), given.fill.end(), [](double v) { return v != 0; });
}

// Whether the fill is inf or NaN in the precision that `data` is summed in, for any channel.
bool has_non_finite_fill(const Tensor& data, Constants constants);

// The arguments of one call, which it only refers to, with its options unpacked. `data` is the
// input or the values.
struct Operands {
  Operands(const Tensor& data, const Tensor& coords, Sizes size, at::IntArrayRef options,
           Constants constants);

  // The constants of a call that is linear in the data.
  Constants without_fill() const { return constants.slice(0, 1); }

  at::ScalarType result_type() const { return options.result_type.value_or(data.scalar_type()); }

  // A prefilter spreads a non-finite fill over all coefficients, so that every point reaches it.
  bool has_zero_slopes() const {
    return options.non_finite_fill && options.has_margins && pads_with_fill(options);
  }
  bool is_zero() const {
    return has_zero_slopes() && std::ranges::count(options.order, 0) < kMaxRank;
  }

  const Tensor &data, &coords;
  Sizes size;
  ParsedSampling options;
  Constants constants;
};

// An image's spatial size with the margins of a prefilter added, or for a `sign` of -1 removed.
Shape with_margins(Sizes spatial, const ParsedSampling& options, int sign = 1);

// Checks the layouts of both tensors, and returns the spatial rank of `input`.
int64_t check_input_rank(const Tensor& input, const Tensor& coords, Source source);
// Returns the point axes. `stored` is the image's spatial size, and `size` the one asked for a
// matrix.
Sizes check_coords(const Operands& call, Sizes stored, Sizes size);
void check_constants(const Operands& call);
// Refuses a derivative of an order that the filter does not have.
void check_order(const Filter& filter, int64_t order);
// Refuses dtypes of data and result that no kernel has. The public operators never pass those.
void check_conversion(const Operands& call);
// Refuses what only the forward pass can do.
void check_has_adjoint(const ParsedSampling& options);
// Checks a call of _sample, and returns the shape of its result.
Shape check_sample(const Operands& call);

// While it lives, this thread's calls with a grid are watched.
class ScopedWatch : public GridWatch {
 public:
  explicit ScopedWatch(double most);
  ScopedWatch(const ScopedWatch&) = delete;
  ScopedWatch& operator=(const ScopedWatch&) = delete;
  ~ScopedWatch();

 private:
  GridWatch* outer_;
};

// A back end's call between an image and the values at its sample points, in either direction.
struct SamplingCall {
  SamplingCall(const Operands& operands, const Tensor& image, const Tensor& values);

  Points held_coords;
  DeviceCall device;
  Sampling sampling;
};

}  // namespace gridwarp::ops
