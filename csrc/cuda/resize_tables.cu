// Resize as a gather through tables, with one thread per element of the result. This serves the
// adjoints, filters of any width, and integer data.
#include <algorithm>
#include <utility>

#include "core/resize_weights.h"
#include "cuda/divider.h"
#include "cuda/operators.h"
#include "cuda/plan.h"

namespace gridwarp::cuda {
namespace {

// The innermost axis is done in segments of about this length, which bounds its table.
constexpr int64_t kSegmentLength = int64_t{1} << 20;
// With more terms per element than this, one pass for each axis saves most of them.
constexpr int64_t kMostTerms = 16;

// The inputs and weights of each output, for a segment of one axis.
template <class F>
struct Table {
  Run* inputs;   // per output of the forward direction
  F* weights;    // `width` for each of those
  Run* outputs;  // per input; null unless this is the adjoint
  int64_t width;
  Segment segment;

  GRIDWARP_INLINE Run forward() const {
    return outputs != nullptr ? segment.sources : segment.results;
  }
  GRIDWARP_INLINE int64_t entries() const { return larger(forward().count, segment.results.count); }

  // `i` counts from the segment's first result.
  GRIDWARP_DEVICE Run sources(int64_t i) const {
    return (outputs != nullptr ? outputs : inputs)[i];
  }
  GRIDWARP_DEVICE F weight(int64_t i, Run run, int k) const {
    if (outputs == nullptr) return weights[i * width + k];
    const int64_t output = run.first + k - segment.sources.first;
    return weights[output * width + (segment.results.first + i - inputs[output].first)];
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
  if (table.outputs != nullptr && i < table.segment.results.count) {
    table.outputs[i] = axis.outputs_of({static_cast<int32_t>(table.segment.results.first + i), 1});
  }
  if (i >= table.forward().count) return;
  const int64_t output = table.forward().first + i;
  const Run run = table.inputs[i] = axis.inputs_of(axis.fixed_taps(), output);
  axis.weigh(axis.fixed_taps(), output, run, table.weights + i * table.width);
}

template <class F, class I>
struct TableGather {
  const void* from;
  void* to;
  DType to_dtype;
  Table<F> tables[kMaxRank];
  Divider<I> lengths[kMaxRank + 1];  // of the channels, and of the segment of each axis
  int64_t from_size[kMaxRank], to_size[kMaxRank];
  int64_t inner, count;
};

// Integers that `Wrap` add up unweighted, as in TensorFlow's adjoint of nearest.
template <class S, class F, class I, bool Wrap>
GRIDWARP_KERNEL gather_kernel(const __grid_constant__ TableGather<F, I> job) {
  if (thread_number() >= job.count) return;
  const auto [pixel, channel] = job.lengths[0].divide(thread_number<I>());
  const auto [line, x] = job.lengths[1].divide(pixel);
  const auto [plane, y] = job.lengths[2].divide(line);
  const auto [item, z] = job.lengths[3].divide(plane);
  const Run columns = job.tables[0].sources(x);
  const Run rows = job.tables[1].sources(y);
  const Run planes = job.tables[2].sources(z);

  std::conditional_t<Wrap, S, F> sum = 0;
  for (int k = 0; k < planes.count; ++k) {
    for (int j = 0; j < rows.count; ++j) {
      const F outer = job.tables[2].weight(z, planes, k) * job.tables[1].weight(y, rows, j);
      const int64_t source =
          (item * job.from_size[2] + planes.first + k) * job.from_size[1] + rows.first + j;
      const S* from = static_cast<const S*>(job.from) +
                      (source * job.from_size[0] + columns.first) * job.inner + channel;
      for (int i = 0; i < columns.count; ++i, from += job.inner) {
        if constexpr (Wrap) {
          sum += *from;
        } else {
          sum = mul_add(outer * job.tables[0].weight(x, columns, i), widen<F>(*from), sum);
        }
      }
    }
  }
  const int64_t at =
      (line * job.to_size[0] + job.tables[0].segment.results.first + x) * job.inner + channel;
  if constexpr (Wrap) {
    static_cast<S*>(job.to)[at] = sum;
  } else {
    with_element(job.to_dtype, [&]<class To>(To) {
      if constexpr (sizeof(SumOf<To>) <= sizeof(F)) static_cast<To*>(job.to)[at] = narrow<To>(sum);
    });
  }
}

template <class F, class I>
void gather_segment(const Resizing& r, DType from_dtype, DType to_dtype, const TableJob<F>& tables,
                    int64_t count, Runtime& runtime) {
  TableGather<F, I> job{};
  job.from = r.from;
  job.to = r.to;
  job.to_dtype = to_dtype;
  job.inner = r.inner;
  job.count = count;
  job.lengths[0] = Divider<I>(r.inner);
  for (int a = 0; a < kMaxRank; ++a) {
    job.tables[a] = tables.tables[a];
    job.lengths[a + 1] = Divider<I>(job.tables[a].segment.results.count);
    job.from_size[a] = from_size(r)[a];
    job.to_size[a] = to_size(r)[a];
  }
  if constexpr (std::is_same_v<F, float>) {
    if (r.filter.taps == 1 && !is_floating(r.dtype)) {
      return with_bits(r.dtype, [&]<class Bits>(Bits) {
        launch_over(gather_kernel<Bits, F, I, true>, job, count, runtime);
      });
    }
  }
  with_element(from_dtype, [&]<class S>(S) {
    if constexpr (sizeof(SumOf<S>) <= sizeof(F)) {
      launch_over(gather_kernel<S, F, I, false>, job, count, runtime);
    } else {
      no_instance("dtype", static_cast<int>(r.dtype));
    }
  });
}

template <class F>
Table<F> allocate_table(const AxisWeights<F>& axis, bool adjoint, Segment longest,
                        Runtime& runtime) {
  const int64_t outputs = adjoint ? longest.sources.count : longest.results.count;
  const int64_t runs = adjoint ? outputs + longest.results.count : outputs;
  auto* memory =
      static_cast<Run*>(runtime.scratch(runs * sizeof(Run) + outputs * axis.width() * sizeof(F)));
  return {memory, reinterpret_cast<F*>(memory + runs), adjoint ? memory + outputs : nullptr,
          axis.width(), longest};
}

// One gather from `from_dtype` to `to_dtype`. r.dtype only sets the precision of the positions.
template <class F>
void gather_pass(const Resizing& r, DType from_dtype, DType to_dtype, Runtime& runtime) {
  const int64_t width = to_size(r)[0];
  const int64_t length = ceil_div(width, ceil_div(larger(width, from_size(r)[0]), kSegmentLength));
  const int64_t segments = ceil_div(width, length);
  TableJob<F> job{};
  for (int a = 0; a < kMaxRank; ++a) {
    job.axes[a] = {r, a};
    Segment longest = segment_of(job.axes[a], r.adjoint, 0, a == 0 ? length : to_size(r)[a]);
    for (int64_t number = 1; a == 0 && number < segments; ++number) {
      const Run sources = segment_of(job.axes[a], r.adjoint, number, length).sources;
      longest.sources.count = larger(longest.sources.count, sources.count);
    }
    job.tables[a] = allocate_table(job.axes[a], r.adjoint, longest, runtime);
  }
  for (int64_t number = 0; number < segments; ++number) {
    job.tables[0].segment = segment_of(job.axes[0], r.adjoint, number, length);
    int64_t entries = 0;
    int64_t count = r.outer * r.inner;
    for (const Table<F>& table : job.tables) {
      entries = larger(entries, table.entries());
      count *= table.segment.results.count;
    }
    launch(table_kernel<F>, job, ceil_div(entries, kBlockThreads), kMaxRank, runtime);
    needs_wide(count) ? gather_segment<F, int64_t>(r, from_dtype, to_dtype, job, count, runtime)
                      : gather_segment<F, uint32_t>(r, from_dtype, to_dtype, job, count, runtime);
  }
}

template <class F>
void gather_passes(const Resizing& r, Runtime& runtime) {
  int left = resized_axes(r);
  // Nearest adds in memory order.
  if (left < 2 || r.filter.taps == 1 ||
      terms_along(r, 0) * terms_along(r, 1) * terms_along(r, 2) <= kMostTerms)
    return gather_pass<F>(r, r.dtype, r.dtype, runtime);
  // The axis that shrinks most goes first, which keeps the sums between the passes small.
  int order[] = {2, 1, 0};
  std::ranges::sort(order, {}, [&](int a) {
    return static_cast<double>(to_size(r)[a]) / static_cast<double>(from_size(r)[a]);
  });
  int64_t sizes[] = {from_size(r)[0], from_size(r)[1], from_size(r)[2]};
  Resizing rest = r;
  DType dtype = r.dtype;
  for (const int a : order) {
    if (copies_axis(r, a)) continue;
    Resizing pass = along_axis(rest, a, sizes);
    sizes[a] = to_size(r)[a];
    const DType from_dtype = std::exchange(dtype, --left > 0 ? kDTypeOf<F> : r.dtype);
    if (left > 0) pass.to = scratch_array<F>(runtime, pass.outer * sizes[a] * pass.inner);
    gather_pass<F>(pass, from_dtype, dtype, runtime);
    rest.from = pass.to;
  }
}

}  // namespace

void resize_by_tables(const Resizing& r, Runtime& runtime) {
  const bool wraps = r.filter.taps == 1 && !is_floating(r.dtype);
  sums_in_double(r) && !wraps ? gather_passes<double>(r, runtime)
                              : gather_passes<float>(r, runtime);
}

}  // namespace gridwarp::cuda
