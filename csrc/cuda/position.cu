// Brings coordinates into the one form that the kernels read.
#include "cuda/position.h"

namespace gridwarp::cuda {
namespace {

struct MatrixJob {
  Coordinates coords;
  View dense;
};

template <class S>
GRIDWARP_KERNEL dense_matrix_kernel(const __grid_constant__ MatrixJob job) {
  const Coordinates& c = job.coords;
  const int64_t item = thread_number() / kMatrixEntries;
  const int row = static_cast<int>(threadIdx.x) / kMatrixSide % kMatrixSide;
  const int column = static_cast<int>(threadIdx.x) % kMatrixSide;
  if (item >= c.batch || !has_entry(c, row, column)) return;
  const S entry = static_cast<const S*>(c.view.data)[entry_index(c, c.view, item, row, column)];
  write_float(job.dense.data, job.dense.dtype,
              item * job.dense.batch_stride + dense_entry(c.rank, row, column),
              widen<double>(entry));
}

}  // namespace

View in_axis_order(const Coordinates& c, Runtime& runtime) {
  if (!is_matrix(c.source)) return components_in_axis_order(c, c.view);
  const DType dtype = has_double_coordinates(c) ? DType::f64 : DType::f32;
  const bool has_one_row = c.rank == 1 && c.source == Source::affine;
  if (c.view.dtype == dtype && !c.tensor_order && c.view.point_stride == 1 &&
      (has_one_row || c.view.channel_stride == c.rank + 1)) {
    return c.view;
  }
  const int64_t entries = c.batch * kMatrixEntries;
  const View dense{runtime.scratch(entries * element_bytes(dtype)), dtype,
                   c.batch > 1 ? kMatrixEntries : 0, c.rank + 1, 1};
  with_float(c.view.dtype, [&]<class S>(S) {
    launch_over(dense_matrix_kernel<S>, MatrixJob{c, dense}, entries, runtime);
  });
  return dense;
}

}  // namespace gridwarp::cuda
