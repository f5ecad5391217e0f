// The terms of every result along one axis, for a segment of it and in either direction.
#pragma once

#include "core/layout.h"
#include "core/resize_weights.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Consecutive sources, counted from the segment's first, and a weight for each.
template <class F>
struct Terms : Run {
  const F* weights;
};

template <class F>
class Table {
 public:
  // With room for segments as long as `longest`.
  Table(const AxisWeights<F>& axis, bool adjoint, Segment longest, Runtime& runtime);
  // The filled table of a whole axis.
  Table(const Resizing& r, int axis, Runtime& runtime);

  void fill(Segment segment);

  Terms<F>* begin() const { return results_; }
  Terms<F>* end() const { return results_ + count_; }
  const Terms<F>& operator[](int64_t result) const { return results_[result]; }
  // The most terms that any result has.
  int32_t depth() const;

 private:
  void transpose(Segment segment);

  AxisWeights<F> axis_;
  bool adjoint_;
  int32_t count_ = 0;
  Terms<F>* outputs_;  // of the forward direction
  Terms<F>* results_;
  F* weights_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
