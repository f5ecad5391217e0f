// The integer weights of one axis, and the sums that they give for a vector of bytes.
#pragma once

#include <algorithm>

#include "core/byte_weights.h"
#include "core/layout.h"
#include "core/paths.h"
#include "cpu/simd/bytes.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

class ByteTable {
 public:
  ByteTable(const ByteWeights axis, Runtime& runtime) {
    const int64_t outputs = axis.output_size();
    const int64_t width = axis.width();
    auto* exact = static_cast<double*>(
        runtime.scratch(width * sizeof(double) + outputs * (sizeof(Run) + width * sizeof(int32_t) +
                                                            (width + 1) / 2 * sizeof(WeightPair))));
    runs = reinterpret_cast<Run*>(exact + width);
    auto* fine = reinterpret_cast<int32_t*>(runs + outputs);
    weights_ = reinterpret_cast<WeightPair*>(fine + outputs * width);

    int32_t largest = 0;
    for (int64_t j = 0; j < outputs; ++j) {
      const auto weighed = axis.weigh(j, exact, fine + j * width);
      runs[j] = weighed.inputs;
      largest = larger(weighed.largest, largest);
      pairs = larger((weighed.inputs.count + 1) / 2, pairs);
    }
    const int shift = shift_ = shift_for(largest);
    for (int64_t j = 0; j < outputs; ++j) {
      const auto weight = [&, count = runs[j].count](int k) {
        return static_cast<int16_t>(k < count ? rounded_weight(fine[j * width + k], shift) : 0);
      };
      for (int k = 0; k < pairs; ++k) weights_[j * pairs + k] = {weight(2 * k), weight(2 * k + 1)};
    }
#ifdef __AVX2__
    has_shares_ = pairs == 1 && std::all_of(weights_, weights_ + outputs, [&](WeightPair w) {
                    return w.first >= 0 && w.second >= 0 && w.first + w.second == 1 << shift;
                  });
    for (int64_t j = 0; has_shares_ && j < outputs; ++j) {
      const auto share = static_cast<int16_t>(-weights_[j].second * (1 << 15 >> shift));
      weights_[j] = {share, share};
    }
#endif
  }

  // Calls body(blend), where blend(output, tap) weighs tap(0) to tap(2 * pairs - 1).
  template <class Body>
  GRIDWARP_INLINE void with_blend(const Body& body) const {
#ifdef __AVX2__
    if (has_shares_) {
      GRIDWARP_PATH("avx2 resize bytes: two taps in 16 bits");
      return body([shares = weights_](int64_t output, const auto& tap)
                      GRIDWARP_LAMBDA { return between(tap(0), tap(1), shares[output]); });
    }
#endif
    body([count = pairs, weights = weights_, shift = shift_](int64_t output, const auto& tap)
             GRIDWARP_LAMBDA {
               ByteSums sums(shift);
               for (int k = 0; k < count; ++k)
                 sums.add(tap(2 * k), tap(2 * k + 1), weights[output * count + k]);
               return sums.result();
             });
  }

  Run* runs;
  int pairs = 0;  // every output has so many, and those past its run are zero

 private:
  WeightPair* weights_;
  int shift_;
  [[maybe_unused]] bool has_shares_ = false;  // the weights are those of between()
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
