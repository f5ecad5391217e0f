// Division by a number that the host knows. A GPU has no instruction that divides integers.
#pragma once

#include <bit>

#include "cuda/launch.h"

namespace gridwarp::cuda {

template <class I>
struct Division {
  I quotient, remainder;
};

template <class I>
class Divider {
 public:
  Divider() = default;
  explicit Divider(int64_t divisor) : divisor_(divisor) {}

  GRIDWARP_DEVICE Division<I> divide(I n) const {
    const I quotient = n / divisor_;
    return {quotient, n - quotient * divisor_};
  }

 private:
  I divisor_ = 1;
};

// Multiplies by 2^shift / divisor, rounded up. The rounding adds less than 1 / divisor to the
// quotient of any number below 2^31, so the whole part is exact.
template <>
class Divider<uint32_t> {
 public:
  Divider() = default;
  explicit Divider(int64_t divisor)
      : divisor_(divisor),
        shift_(31 + std::bit_width(divisor_ - 1)),
        multiplier_(ceil_div(int64_t{1} << shift_, divisor)) {}

  GRIDWARP_DEVICE Division<uint32_t> divide(uint32_t n) const {
    const auto quotient = static_cast<uint32_t>(uint64_t{n} * multiplier_ >> shift_);
    return {quotient, n - quotient * divisor_};
  }

 private:
  uint32_t divisor_ = 1, shift_ = 0, multiplier_ = 1;
};

// From the number of a point to its index along each axis of a shape.
template <class I>
class Unraveller {
 public:
  Unraveller() = default;
  explicit Unraveller(const int64_t (&size)[kMaxRank])
      : lengths_{Divider<I>(size[0]), Divider<I>(size[1])} {}

  template <int R>
  GRIDWARP_DEVICE Pack<I, R> indices(I point) const {
    Pack<I, R> index;
    GRIDWARP_UNROLL
    for (int a = 0; a < R - 1; ++a) {
      const auto [rest, along] = lengths_[a].divide(point);
      index[a] = along;
      point = rest;
    }
    index[R - 1] = point;
    return index;
  }

 private:
  Divider<I> lengths_[kMaxRank - 1];
};

}  // namespace gridwarp::cuda
