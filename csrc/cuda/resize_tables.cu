// Resize as a gather through tables. A thread takes one element of the result, in several items.
// This serves the adjoints, filters of any width, and integer data.
#include <algorithm>
#include <utility>

#include "cuda/access.h"
#include "cuda/operators.h"
#include "cuda/resize_tables.h"

namespace gridwarp::cuda {
namespace {

// The innermost axis is done in segments of about this length, which bounds its table.
constexpr int64_t kSegmentLength = int64_t{1} << 20;
// With more terms_along() all axes than this, one pass for each axis saves most of them.
constexpr int64_t kMostTerms = 36;

// So many items share the loops over the terms, and wait for their loads together.
constexpr int kItemsAtOnce = 4;

int64_t volume(const int64_t* size) { return size[0] * size[1] * size[2]; }

// Strides and offsets count elements, so that they fit an I.
template <class F, class I>
struct TableGather {
  const char* from;
  void* to;  // at the segment's first result
  DType from_dtype, to_dtype;
  const Terms<F>* terms[kMaxRank];
  I weight_step[kMaxRank];
  I from_stride[kMaxRank + 1], to_stride[kMaxRank + 1];  // the last is that of the items
  I from_element_bytes;
  Divider<I> lengths[kMaxRank + 1];  // of the channels, and of the segment of each axis
  I items, thread_items, threads;
};

// Integers that add up unweighted and wrap around, as in TensorFlow's adjoint of nearest.
struct Wrapping {};

// Out of line, like read_any().
__device__ __noinline__ uint64_t read_integer(const char* from, DType dtype) {
  return with_integer(
      dtype, [&]<class S>(S) { return static_cast<uint64_t>(*reinterpret_cast<const S*>(from)); });
}

template <class S, class F, class Sum>
GRIDWARP_DEVICE Sum with_term(Sum sum, F weight, const char* from, DType dtype) {
  if constexpr (std::is_same_v<S, Wrapping>) {
    return sum + read_integer(from, dtype);
  } else {
    return mul_add(weight, widen<F>(Access<S, 1>::load(from, dtype)), sum);
  }
}

// Calls body(offset, weight) for each term of the axes up to `Axis`, none of which may lack terms.
template <int Axis, class F, class I, class Body>
GRIDWARP_DEVICE void for_terms(const TableGather<F, I>& job, const Terms<F>* terms, I offset,
                               F outer_weight, const Body& body) {
  if constexpr (Axis < 0) {
    body(offset, outer_weight);
  } else {
    const I end = kept(terms[Axis].sources.count * job.weight_step[Axis]);
    I at = 0;
    GRIDWARP_NO_UNROLL
    do {
      const F weight = outer_weight * load_constant(terms[Axis].weights + at);
      for_terms<Axis - 1>(job, terms, offset, weight, body);
      offset += job.from_stride[Axis];
      at += job.weight_step[Axis];
    } while (at != end);
  }
}

// Writes the first `count` sums, which belong to consecutive items.
template <class F, class I, class Sum>
GRIDWARP_DEVICE void store_sums(const TableGather<F, I>& job, I offset, I count,
                                const Pack<Sum, kItemsAtOnce>& sums) {
  const auto store = [&]<class To>(To) {
    GRIDWARP_UNROLL
    for (int n = 0; n < kItemsAtOnce; ++n) {
      To* to = static_cast<To*>(job.to) + (offset + n * job.to_stride[kMaxRank]);
      if constexpr (std::is_integral_v<Sum>) {
        if (n < count) *to = static_cast<To>(sums[n]);
      } else if constexpr (sizeof(SumOf<To>) <= sizeof(F)) {
        if (n < count) *to = narrow<To>(sums[n]);
      }
    }
  };
  if constexpr (std::is_integral_v<Sum>) {
    with_integer(job.to_dtype, store);
  } else {
    with_element(job.to_dtype, store);
  }
}

// A line is an image of one row.
template <class S, int R, class F, class I>
GRIDWARP_KERNEL_FITTING(sizeof(I) == 4 ? 4 : 2)
gather_kernel(const __grid_constant__ TableGather<F, I> job) {
  if (thread_number<I>() >= job.threads) return;
  auto [share, from_offset] = job.lengths[0].divide(thread_number<I>());
  I to_offset = from_offset;
  Terms<F> terms[R];
  bool has_terms = true;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    const auto [rest, index] = job.lengths[a + 1].divide(share);
    share = rest;
    terms[a] =
        bit_cast<Terms<F>>(load_constant(reinterpret_cast<const uint4*>(job.terms[a] + index)));
    from_offset += terms[a].sources.first * job.from_stride[a];
    to_offset += index * job.to_stride[a];
    has_terms &= terms[a].sources.count > 0;
  }

  I item = share * job.thread_items;
  const I last = kept(smaller(item + job.thread_items, job.items) - 1);
  to_offset = kept(to_offset);
  GRIDWARP_NO_UNROLL
  do {
    Pack<std::conditional_t<std::is_same_v<S, Wrapping>, uint64_t, F>, kItemsAtOnce> sums{};
    const auto add_terms = [&](I offset, F weight) {
      GRIDWARP_UNROLL
      for (int n = 0; n < kItemsAtOnce; ++n) {
        // Past the end, the last item is read again.
        const I at = smaller<I>(item + n, last) * job.from_stride[kMaxRank] + offset;
        const char* from = job.from + static_cast<int64_t>(at) * job.from_element_bytes;
        sums[n] = with_term<S>(sums[n], weight, from, job.from_dtype);
      }
    };
    if (has_terms) for_terms<R - 1>(job, terms, from_offset, F{1}, add_terms);
    store_sums(job, item * job.to_stride[kMaxRank] + to_offset, last + 1 - item, sums);
    item += kItemsAtOnce;
  } while (item <= last);
}

template <class S, class F, class I>
void launch_gather(const Resizing& r, DType from_dtype, DType to_dtype, const TableJob<F>& tables,
                   Runtime& runtime) {
  TableGather<F, I> job{};
  job.from = static_cast<const char*>(r.from);
  job.to = static_cast<char*>(r.to) +
           tables.tables[0].segment.results.first * r.inner * element_bytes(to_dtype);
  job.from_dtype = from_dtype;
  job.to_dtype = to_dtype;
  job.from_element_bytes = element_bytes(from_dtype);
  job.from_stride[0] = job.to_stride[0] = r.inner;
  job.lengths[0] = Divider<I>(r.inner);
  int64_t elements = r.inner;
  for (int a = 0; a < kMaxRank; ++a) {
    const Table<F>& table = tables.tables[a];
    job.terms[a] = table.terms;
    job.weight_step[a] = table.adjoint ? table.pitch() : 1;
    job.from_stride[a + 1] = job.from_stride[a] * from_size(r)[a];
    job.to_stride[a + 1] = job.to_stride[a] * to_size(r)[a];
    job.lengths[a + 1] = Divider<I>(table.segment.results.count);
    elements *= table.segment.results.count;
  }
  job.items = r.outer;
  job.thread_items =
      kItemsAtOnce * steps_per_thread(ceil_div(r.outer, kItemsAtOnce), elements, runtime);
  job.threads = elements * ceil_div(job.items, job.thread_items);
  with_constant<2, 3>("rank", larger(r.rank, 2), [&]<int R>(Constant<R>) {
    launch_over(gather_kernel<S, R, F, I>, job, job.threads, runtime);
  });
}

bool wraps(const Resizing& r) { return r.filter.taps == 1 && !is_floating(r.dtype); }

// Only the commonest types have a kernel of their own.
template <class F>
void gather_segment(const Resizing& r, DType from_dtype, DType to_dtype, const TableJob<F>& tables,
                    Runtime& runtime) {
  const auto run = [&]<class S, class I>(S, I) {
    launch_gather<S, F, I>(r, from_dtype, to_dtype, tables, runtime);
  };
  constexpr bool kInFloat = std::is_same_v<F, float>;
  if constexpr (kInFloat) {
    if (wraps(r)) return run(Wrapping{}, int64_t{});
  }
  int64_t most = r.outer * r.inner * larger(volume(r.input_size), volume(r.output_size));
  for (const Table<F>& table : tables.tables) most = larger(most, table.weight_count());
  with_element(from_dtype, [&]<class S>(S) {
    constexpr bool kIsNarrow = std::is_class_v<S> || std::is_same_v<S, uint8_t>;
    if constexpr (std::is_same_v<S, float> || (kInFloat ? kIsNarrow : std::is_same_v<S, double>)) {
      if (!needs_wide(most)) return run(S{}, uint32_t{});
    }
    run(AnyElement{}, int64_t{});
  });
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
    fill_tables(job, runtime);
    gather_segment(r, from_dtype, to_dtype, job, runtime);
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
  sums_in_double(r) && !wraps(r) ? gather_passes<double>(r, runtime)
                                 : gather_passes<float>(r, runtime);
}

}  // namespace gridwarp::cuda
