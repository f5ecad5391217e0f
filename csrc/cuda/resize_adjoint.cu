// The adjoint of resize, as a gather through tables: one thread per element of the result.
#include "core/resize.h"
#include "cuda/operators.h"
#include "cuda/plan.h"

namespace gridwarp::cuda {
namespace {

template <class F, class P>
struct TableJob {
  ResizeTable<F> table;
  ResizeAxis<P> axis;
  int64_t count;
};

template <class F, class P>
GRIDWARP_KERNEL table_kernel(const __grid_constant__ TableJob<F, P> job) {
  if (thread_number() < job.count) job.table.fill(job.axis, thread_number());
}

template <class F>
struct AdjointJob {
  const void* from;
  void* to;
  ResizeTable<F> tables[kMaxRank];
  int64_t from_size[kMaxRank], to_size[kMaxRank];
  int64_t inner, count;
};

// Floats are blended, and integers add up and wrap around.
template <class S, class I, class F>
GRIDWARP_KERNEL adjoint_kernel(const __grid_constant__ AdjointJob<F> job) {
  if (thread_number() >= job.count) return;
  I rest = thread_number<I>();
  const auto take = [&](int64_t length) {
    const I digit = rest % static_cast<I>(length);
    rest /= static_cast<I>(length);
    return digit;
  };
  const I channel = take(job.inner);
  const I x = take(job.to_size[0]);
  const I y = take(job.to_size[1]);
  const I z = take(job.to_size[2]);
  const Run columns = job.tables[0].runs[x];
  const Run rows = job.tables[1].runs[y];
  const Run planes = job.tables[2].runs[z];
  const auto read = [&](int i, int j, int k) {
    const int64_t line =
        (rest * job.from_size[2] + planes.first + k) * job.from_size[1] + rows.first + j;
    return static_cast<const S*>(
        job.from)[(line * job.from_size[0] + columns.first + i) * job.inner + channel];
  };

  S& result = static_cast<S*>(job.to)[thread_number()];
  std::conditional_t<std::is_integral_v<S>, S, F> sum = 0;
  for (int k = 0; k < planes.count; ++k) {
    for (int j = 0; j < rows.count; ++j) {
      const F outer = job.tables[2].weight(z, k) * job.tables[1].weight(y, j);
      for (int i = 0; i < columns.count; ++i) {
        if constexpr (std::is_integral_v<S>) {
          sum += read(i, j, k);
        } else {
          sum = mul_add(outer * job.tables[0].weight(x, i), widen<F>(read(i, j, k)), sum);
        }
      }
    }
  }
  if constexpr (std::is_integral_v<S>) {
    result = sum;
  } else {
    result = narrow<S>(sum);
  }
}

template <class S>
void launch_adjoint(const Resizing& r, Runtime& runtime) {
  using F = std::conditional_t<std::is_same_v<S, double>, double, float>;
  AdjointJob<F> job{r.from, r.to, {}, {}, {}, r.inner, r.outer * r.inner};
  for (int a = 0; a < kMaxRank; ++a) {
    job.tables[a] = resize_table_of<F>(
        r, a, runtime, [&]<class P>(ResizeTable<F> table, ResizeAxis<P> axis, int64_t count) {
          launch_over(table_kernel<F, P>, TableJob<F, P>{table, axis, count}, count, runtime);
        });
    job.from_size[a] = from_size(r)[a];
    job.to_size[a] = to_size(r)[a];
    job.count *= job.to_size[a];
  }
  launch_over(
      needs_wide(job.count) ? adjoint_kernel<S, int64_t, F> : adjoint_kernel<S, uint32_t, F>, job,
      job.count, runtime);
}

}  // namespace

void resize_adjoint(const Resizing& r, Runtime& runtime) {
  const auto run = [&]<class S>(S) { launch_adjoint<S>(r, runtime); };
  is_floating(r.dtype) ? with_float(r.dtype, run) : with_bits(r.dtype, run);
}

}  // namespace gridwarp::cuda
