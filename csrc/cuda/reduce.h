// Sums across threads, in a fixed order, so that gradients of coordinates are always repeatable.
#pragma once

#include "core/source.h"
#include "cuda/launch.h"

namespace gridwarp::cuda {

// Over each group of `lanes` neighbouring threads. The whole warp must call it.
template <class F>
GRIDWARP_DEVICE F sum_across_lanes(F value, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  }
  return value;
}

// Sums term(row, column) over the block for each entry of the matrix, and passes the totals to
// write(row, column, total). The whole block must call it, once.
template <class F, class Term, class Write>
GRIDWARP_DEVICE void sum_matrix_across_block(const Coordinates& c, const Term& term,
                                             const Write& write) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  __shared__ F warp_sums[kWarps][kMatrixEntries];
  GRIDWARP_UNROLL
  for (int i = 0; i < kMatrixEntries; ++i) {
    if (!has_entry(c, i / kMatrixSide, i % kMatrixSide)) continue;
    const F sum = sum_across_lanes<F>(term(i / kMatrixSide, i % kMatrixSide), kWarpThreads);
    if (threadIdx.x % kWarpThreads == 0) warp_sums[threadIdx.x / kWarpThreads][i] = sum;
  }
  __syncthreads();
  const int i = static_cast<int>(threadIdx.x);
  if (i >= kMatrixEntries || !has_entry(c, i / kMatrixSide, i % kMatrixSide)) return;
  F total = 0;
  for (int warp = 0; warp < kWarps; ++warp) total += warp_sums[warp][i];
  write(i / kMatrixSide, i % kMatrixSide, total);
}

// Writes the block's share of a matrix's gradient to `partial`, given each thread's gradient of
// its position.
template <int R, class F, class I>
GRIDWARP_DEVICE void write_matrix_partial(const Coordinates& c, const Lattice<F>& lattice,
                                          int64_t item, I point, const Pack<F, R>& grad,
                                          F* partial) {
  const auto at = lattice_point<R>(c, lattice, point);
  const auto rows = transform_adjoint<R>(read_matrix<F>(c, item), c.source == Source::projective,
                                         at[0], at[1], at[2], grad);
  sum_matrix_across_block<F>(
      c, [&](int row, int column) { return rows[row] * at[column]; },
      [&](int row, int column, F total) { partial[row * kMatrixSide + column] = total; });
}

// Adds up partials laid out as [part][item][run][entry] for a matrix, and otherwise as
// [part][item][axis][point].
template <class F>
void sum_partials(const Coordinates& c, const F* partials, int64_t parts, int64_t runs,
                  const View& grad_coords, const Runtime& runtime);

}  // namespace gridwarp::cuda
