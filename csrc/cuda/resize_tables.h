// The tables of resize: for each result along an axis, which sources it sums and with what weights.
#pragma once

#include "core/resize_weights.h"
#include "cuda/launch.h"

namespace gridwarp::cuda {

// The terms of one result. A thread gets them with one load.
template <class F>
struct alignas(16) Terms {
  Run sources;
  const F* weights;
};

// For a segment of one axis. There is a row of weights for each output of the forward direction.
//
// The adjoint reads down those rows. So there a row holds the weight of input i at i % width, which
// lines up the weights of one input in a column.
template <class F>
struct Table {
  Terms<F>* terms;
  F* weights;
  int32_t width;
  Segment segment;
  bool adjoint;

  // A row of the adjoint has spare room, into which it is written before it is wrapped around.
  GRIDWARP_INLINE int64_t pitch() const { return adjoint ? int64_t{2} * width : width; }
  GRIDWARP_INLINE Run outputs() const { return adjoint ? segment.sources : segment.results; }
  int64_t weight_count() const { return outputs().count * pitch(); }
  GRIDWARP_INLINE F* row(int64_t output) const {
    return weights + (output - outputs().first) * pitch();
  }
};

template <class F>
struct TableJob {
  Table<F> tables[kMaxRank];
  AxisWeights<F> axes[kMaxRank];
};

// Each row of blocks fills the table of one axis.
template <class F>
GRIDWARP_KERNEL table_kernel(const __grid_constant__ TableJob<F> job) {
  const Table<F>& table = job.tables[blockIdx.y];
  const AxisWeights<F>& axis = job.axes[blockIdx.y];
  const int64_t i = thread_number();
  if (table.adjoint && i < table.segment.results.count) {
    const auto input = static_cast<int32_t>(table.segment.results.first + i);
    const Run outputs = axis.outputs_of({input, 1});
    table.terms[i] = {outputs, table.row(outputs.first) + input % table.width};
  }
  if (i >= table.outputs().count) return;
  const int64_t output = table.outputs().first + i;
  const Run inputs = axis.inputs_of(axis.fixed_taps(), output);
  F* row = table.row(output);
  const int64_t start = table.adjoint ? inputs.first % table.width : 0;
  axis.weigh(axis.fixed_taps(), output, inputs, row + start);
  GRIDWARP_NO_UNROLL
  for (int64_t k = table.width; k < start + inputs.count; ++k) row[k - table.width] = row[k];
  if (!table.adjoint) table.terms[i] = {inputs, row};
}

// With room for the `longest` segment.
template <class F>
Table<F> allocate_table(const AxisWeights<F>& axis, bool adjoint, Segment longest,
                        Runtime& runtime) {
  Table<F> table{nullptr, nullptr, static_cast<int32_t>(axis.width()), longest, adjoint};
  table.terms = static_cast<Terms<F>*>(
      runtime.scratch(longest.results.count * sizeof(Terms<F>) + table.weight_count() * sizeof(F)));
  table.weights = reinterpret_cast<F*>(table.terms + longest.results.count);
  return table;
}

template <class F>
void fill_tables(const TableJob<F>& job, const Runtime& runtime) {
  int64_t entries = 0;
  for (const Table<F>& table : job.tables) {
    entries = larger<int64_t>(entries, larger(table.outputs().count, table.segment.results.count));
  }
  launch(table_kernel<F>, job, ceil_div(entries, kBlockThreads), kMaxRank, runtime);
}

}  // namespace gridwarp::cuda
