// Resize, and its adjoint, as a gather: one thread per element of the result.
#include "core/resize.h"
#include "cuda/launch.h"
#include "cuda/operators.h"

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
struct ResizeJob {
  const void* from;
  void* to;
  ResizeTable<F> tables[kMaxRank];
  int64_t from_size[kMaxRank], to_size[kMaxRank];
  int64_t inner, count;
};

// With `Copies`, an element has exactly one source. Otherwise floats are blended, and integers
// add up and wrap around.
template <class S, bool Copies, class I, class F>
GRIDWARP_KERNEL resize_kernel(const __grid_constant__ ResizeJob<F> job) {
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
  if constexpr (Copies) {
    result = read(0, 0, 0);
  } else {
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
}

template <class S, bool Copies>
void launch_resize(const Resizing& r, int64_t inner, Runtime& runtime) {
  using F = std::conditional_t<std::is_same_v<S, double>, double, float>;
  ResizeJob<F> job{r.from, r.to, {}, {}, {}, inner, r.outer * inner};
  for (int a = 0; a < kMaxRank; ++a) {
    job.tables[a] = resize_table_of<F>(
        r, a, runtime, [&]<class P>(ResizeTable<F> table, ResizeAxis<P> axis, int64_t count) {
          launch_over(table_kernel<F, P>, TableJob<F, P>{table, axis, count}, count, runtime);
        });
    job.from_size[a] = from_size(r)[a];
    job.to_size[a] = to_size(r)[a];
    job.count *= job.to_size[a];
  }
  launch_over(job.count <= INT32_MAX ? resize_kernel<S, Copies, uint32_t, F>
                                     : resize_kernel<S, Copies, int64_t, F>,
              job, job.count, runtime);
}

}  // namespace

void resize(const Resizing& r, Runtime& runtime) {
  const int64_t pixel_bytes = r.inner * element_bytes(r.dtype);
  const bool copies = r.filter.taps == 1 && !r.adjoint;
  const auto addresses = reinterpret_cast<uintptr_t>(r.from) | reinterpret_cast<uintptr_t>(r.to);
  if (copies && (addresses | pixel_bytes) % sizeof(uint4) == 0) {
    launch_resize<uint4, true>(r, pixel_bytes / int64_t{sizeof(uint4)}, runtime);
  } else if (copies) {
    with_bits(r.dtype, [&]<class Bits>(Bits) { launch_resize<Bits, true>(r, r.inner, runtime); });
  } else if (is_floating(r.dtype)) {
    with_float(r.dtype, [&]<class S>(S) { launch_resize<S, false>(r, r.inner, runtime); });
  } else {
    with_bits(r.dtype, [&]<class Bits>(Bits) { launch_resize<Bits, false>(r, r.inner, runtime); });
  }
}

}  // namespace gridwarp::cuda
