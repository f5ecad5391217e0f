// The forward terms of a segment of the innermost axis, with T taps at most. Unlike a Table, it is
// filled with vectors and never transposed, so it pays for itself on a single line.
#pragma once

#include "core/layout.h"
#include "core/resize_weights.h"
#include "cpu/simd/memory.h"
#include "cpu/tile/span.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <int T, class F>
class Columns {
 public:
  Columns(const Resizing& r, int64_t most_outputs, Runtime& runtime)
      : r_(r),
        room_(most_outputs + kLanes<float>),
        weights_(static_cast<F*>(runtime.scratch(room_ * (T * sizeof(F) + 2 * sizeof(int32_t))))),
        first_(reinterpret_cast<int32_t*>(weights_ + T * room_)),
        counts_(first_ + room_) {}

  // Terms that read outside `inputs` are left out. Both runs count from 0 afterwards.
  void fill(const AxisWeights<F>& axis, Run outputs, Run inputs) {
    outputs_ = outputs.count;
    whole_ = {0, fill_vectors(outputs, inputs.first) ? outputs.count : 0};
    const auto is_whole = [&](int64_t j) {
      return first_[j] >= 0 && first_[j] <= inputs.count - T;
    };
    while (whole_.begin < whole_.end && !is_whole(whole_.begin)) ++whole_.begin;
    while (whole_.begin < whole_.end && !is_whole(whole_.end - 1)) --whole_.end;
    for_others([&](int64_t j) GRIDWARP_LAMBDA {
      const Run run = axis.inputs_of(T, outputs.first + j);
      F weights[T]{};
      axis.weigh(T, outputs.first + j, run, weights);
      const int32_t first = larger(run.first, inputs.first);
      first_[j] = first - inputs.first;
      counts_[j] = smaller(run.end(), inputs.end()) - first;
      for (int k = 0; k < counts_[j]; ++k) weights_[k * room_ + j] = weights[first - run.first + k];
    });
  }

  // Calls body(output, first input, count, weight_of) for the outputs in order.
  template <class Body>
  GRIDWARP_INLINE void for_each(const Body& body) const {
    const auto visit = [&, firsts = first_, weights = weights_, room = room_](int64_t j, int count)
                           GRIDWARP_LAMBDA {
                             body(j, int64_t{firsts[j]}, count,
                                  [&](int k) GRIDWARP_LAMBDA { return weights[k * room + j]; });
                           };
    for (int64_t j = 0; j < whole_.begin; ++j) visit(j, counts_[j]);
#pragma GCC unroll 4
    for (int64_t j = whole_.begin, end = whole_.end; j < end; ++j) visit(j, T);
    for (int64_t j = whole_.end; j < outputs_; ++j) visit(j, counts_[j]);
  }

 private:
  template <class Body>
  GRIDWARP_INLINE void for_others(const Body& body) const {
    for (const auto [begin, end] : {Range{0, whole_.begin}, Range{whole_.end, outputs_}}) {
      for (int64_t j = begin; j < end; ++j) body(j);
    }
  }

  // What AxisWeights gives away from the ends, for the common cases. Returns whether this is one.
  bool fill_vectors(Run outputs, int32_t origin) {
    const auto narrow = resize_axis_of<float>(r_, 0);
    const auto wide = resize_axis_of<double>(r_, 0);
    using Whole = Vec<int32_t, kWidth<Register<std::conditional_t<T == 1, float, double>>>>;
    Whole j = lane_numbers<Whole>() + outputs.first;
    if (larger(wide.input_size, wide.output_size) > (T == 1 ? 1 << 22 : 1 << 30)) return false;
    if constexpr (T == 1) {
      if (!narrow.has_float_nearest()) return false;
      for (int64_t i = 0; i < outputs.count; i += kWidth<Whole>, j += kWidth<Whole>) {
        const auto p = narrow.position_at(convert<float>(j));
        const auto whole = Math<Register<float>>::floor(p);
        store_lanes(first_ + i, convert<int32_t>(narrow.rounded(whole, p - whole, 1.0F)) - origin);
      }
    } else if constexpr (T == 2) {
      const bool is_narrow =
          sizeof(F) == 4 && suits_float_positions(wide.input_size, wide.output_size);
      for (int64_t i = 0; i < outputs.count; i += kWidth<Whole>, j += kWidth<Whole>) {
        const auto p = is_narrow ? convert<double>(narrow.position_at(convert<float>(j)))
                                 : wide.position_at(convert<double>(j));
        const auto whole = Math<Register<double>>::floor(p);
        const auto weight = 1 - convert<F>(p - whole);
        store_lanes(first_ + i, convert<int32_t>(whole) - origin);
        store_lanes(weights_ + i, weight);
        store_lanes(weights_ + room_ + i, 1 - weight);
      }
    }
    return T <= 2;
  }

  const Resizing& r_;
  int64_t room_;
  F* weights_;  // those of each tap together
  int32_t *first_, *counts_;
  int64_t outputs_ = 0;
  Range whole_{};  // these outputs have T terms, and no entry in `counts_`
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
