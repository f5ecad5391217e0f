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

// Sums N values over the warp, where N is a power of two. Lane i gets the total of value
// i * N / 32. At each step a lane passes on half of its values and keeps the other half, so all
// N take hardly more shuffles than one would.
template <int Lanes = kWarpThreads, class F, int N>
GRIDWARP_DEVICE F sum_each_across_warp(const Pack<F, N>& values) {
  if constexpr (N == 1) {
    return sum_across_lanes(values[0], Lanes);
  } else {
    const bool is_upper = (threadIdx.x & Lanes / 2) != 0;
    Pack<F, N / 2> sums;
    GRIDWARP_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      const F lower = values[i];
      const F upper = values[N / 2 + i];
      sums[i] = (is_upper ? upper : lower) +
                __shfl_xor_sync(kWholeWarp, is_upper ? lower : upper, Lanes / 2);
    }
    return sum_each_across_warp<Lanes / 2>(sums);
  }
}

// Sums term(row, column) over the block for each entry of the matrix, and passes the totals to
// write(row, column, total). The whole block must call it, once.
template <class F, class Term, class Write>
GRIDWARP_DEVICE void sum_matrix_across_block(int rank, bool projective, const Term& term,
                                             const Write& write) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  // Two rows at a time, since the commonest matrix has no more.
  constexpr int kHalf = kMatrixEntries / 2;
  constexpr int kLanesPerEntry = kWarpThreads / kHalf;
  __shared__ F warp_sums[kWarps][kMatrixEntries];
  const unsigned lane = threadIdx.x % kWarpThreads;
  GRIDWARP_UNROLL
  for (int first = 0; first < kMatrixEntries; first += kHalf) {
    if (first > 0 && rank < kMaxRank && !projective) break;
    Pack<F, kHalf> terms;
    GRIDWARP_UNROLL
    for (int i = 0; i < kHalf; ++i) terms[i] = term((first + i) / kMatrixSide, i % kMatrixSide);
    const F sum = sum_each_across_warp(terms);
    if (lane % kLanesPerEntry == 0) {
      warp_sums[threadIdx.x / kWarpThreads][first + lane / kLanesPerEntry] = sum;
    }
  }
  __syncthreads();
  const int i = static_cast<int>(threadIdx.x);
  if (i >= kMatrixEntries || !has_entry(rank, projective, i / kMatrixSide, i % kMatrixSide)) return;
  F total = 0;
  for (int warp = 0; warp < kWarps; ++warp) total += warp_sums[warp][i];
  write(i / kMatrixSide, i % kMatrixSide, total);
}

// Writes the block's share of a matrix's gradient to `partial`. Each thread's is the outer product
// of `rows` and `columns`.
template <int R, class F>
GRIDWARP_DEVICE void write_matrix_partial(bool projective, const Pack<F, kMatrixSide>& rows,
                                          const Pack<F, kMatrixSide>& columns, F* partial) {
  sum_matrix_across_block<F>(
      R, projective, [&](int row, int column) { return rows[row] * columns[column]; },
      [&](int row, int column, F total) { partial[row * kMatrixSide + column] = total; });
}

// Adds up partials laid out as [part][item][run][entry] for a matrix, and otherwise as
// [part][item][axis][point].
template <class F>
void sum_partials(const Coordinates& c, const F* partials, int64_t parts, int64_t runs,
                  const View& grad_coords, const Runtime& runtime);

}  // namespace gridwarp::cuda
