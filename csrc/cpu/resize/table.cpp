// Builds tables. That of an adjoint is the transpose of the forward one, so it is exact.
#include "cpu/resize/table.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class F>
Table<F>::Table(const AxisWeights<F>& axis, bool adjoint, Segment longest, Runtime& runtime)
    : axis_(axis), adjoint_(adjoint) {
  const int64_t outputs = adjoint ? longest.sources.count : longest.results.count;
  const int64_t entries = adjoint ? outputs + longest.results.count : outputs;
  const int64_t weights = outputs * axis.width() * (adjoint ? 2 : 1);
  outputs_ =
      static_cast<Terms<F>*>(runtime.scratch(entries * sizeof(Terms<F>) + weights * sizeof(F)));
  results_ = adjoint ? outputs_ + outputs : outputs_;
  weights_ = reinterpret_cast<F*>(outputs_ + entries);
}

namespace {

Segment whole_axis(const Resizing& r, int axis) {
  return {{0, static_cast<int32_t>(to_size(r)[axis])},
          {0, static_cast<int32_t>(from_size(r)[axis])}};
}

}  // namespace

template <class F>
Table<F>::Table(const Resizing& r, int axis, Runtime& runtime)
    : Table({r, axis}, r.adjoint, whole_axis(r, axis), runtime) {
  fill(whole_axis(r, axis));
}

template <class F>
void Table<F>::fill(Segment segment) {
  count_ = segment.results.count;
  const Run outputs = adjoint_ ? segment.sources : segment.results;
  const int32_t first_input = adjoint_ ? segment.results.first : segment.sources.first;
  with_constant<0, 1, 2, 4>("tap count", axis_.fixed_taps(), [&]<int T>(Constant<T>) {
    // The compiler must know that no store changes these.
    const AxisWeights<F> axis = axis_;
    Terms<F>* entry = outputs_;
    F* weights = weights_;
    for (int32_t j = outputs.first; j < outputs.end(); ++j, weights += axis.width()) {
      const Run run = axis.inputs_of(T, j);
      axis.weigh(T, j, run, weights);
      *entry++ = {{run.first - first_input, run.count}, weights};
    }
  });
  if (adjoint_) transpose(segment);
}

template <class F>
void Table<F>::transpose(Segment segment) {
  const int32_t outputs = segment.sources.count;
  const Terms<F>* forward = outputs_;
  F* weights = weights_ + outputs * axis_.width();
  for (int32_t input = 0, first = 0; input < segment.results.count; ++input) {
    while (first < outputs && forward[first].end() <= input) ++first;
    const F* own = weights;
    for (int32_t j = first; j < outputs && forward[j].first <= input; ++j) {
      *weights++ = forward[j].weights[input - forward[j].first];
    }
    results_[input] = {{first, static_cast<int32_t>(weights - own)}, own};
  }
}

template <class F>
int32_t Table<F>::depth() const {
  int32_t most = 0;
  for (const Terms<F>& terms : *this) most = larger(most, terms.count);
  return most;
}

template class Table<float>;
template class Table<double>;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
