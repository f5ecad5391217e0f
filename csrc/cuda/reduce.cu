// Adds the partial sums of the coordinates' gradient in a fixed order.
#include "cuda/reduce.h"

namespace gridwarp::cuda {
namespace {

template <class F>
struct SumJob {
  Coordinates coords;
  const F* partials;
  int64_t parts, runs;
  View result;
};

// One block per item.
template <class F>
GRIDWARP_KERNEL sum_matrix_kernel(const __grid_constant__ SumJob<F> job) {
  const Coordinates& c = job.coords;
  const int64_t item = blockIdx.x;
  double sums[kMatrixEntries] = {};
  for (int64_t part = 0; part < job.parts; ++part) {
    const F* partials = job.partials + (part * c.batch + item) * job.runs * kMatrixEntries;
    for (int64_t run = threadIdx.x; run < job.runs; run += kBlockThreads) {
      GRIDWARP_UNROLL
      for (int e = 0; e < kMatrixEntries; ++e) {
        if (!has_entry(c, e / kMatrixSide, e % kMatrixSide)) continue;
        sums[e] += partials[run * kMatrixEntries + e];
      }
    }
  }
  sum_matrix_across_block<double>(
      c.rank, c.source == Source::projective,
      [&](int row, int column) { return sums[row * kMatrixSide + column]; },
      [&](int row, int column, double total) {
        write_float(job.result.data, job.result.dtype,
                    entry_index(c, job.result, item, row, column), total);
      });
}

template <class F>
GRIDWARP_KERNEL sum_points_kernel(const __grid_constant__ SumJob<F> job) {
  const Coordinates& c = job.coords;
  const int64_t count = c.batch * c.rank * c.points;
  const int64_t i = thread_number();
  if (i >= count) return;
  F sum = 0;
  for (int64_t part = 0; part < job.parts; ++part) sum += job.partials[part * count + i];
  const int64_t row = i / c.points;
  const int component = component_of(c, static_cast<int>(row % c.rank));
  write_float(job.result.data, job.result.dtype,
              index_of(job.result, row / c.rank, component, i % c.points), sum);
}

}  // namespace

template <class F>
void sum_partials(const Coordinates& c, const F* partials, int64_t parts, int64_t runs,
                  const View& grad_coords, const Runtime& runtime) {
  const SumJob<F> job{c, partials, parts, runs, grad_coords};
  if (is_matrix(c.source)) return launch(sum_matrix_kernel<F>, job, c.batch, 1, runtime);
  launch_over(sum_points_kernel<F>, job, c.batch * c.rank * c.points, runtime);
}

template void sum_partials(const Coordinates&, const float*, int64_t, int64_t, const View&,
                           const Runtime&);
template void sum_partials(const Coordinates&, const double*, int64_t, int64_t, const View&,
                           const Runtime&);

}  // namespace gridwarp::cuda
