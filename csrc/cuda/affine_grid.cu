// affine_grid, and its adjoint, which sums each block's share of the matrix's gradient.
#include "cuda/operators.h"
#include "cuda/position.h"
#include "cuda/reduce.h"

namespace gridwarp::cuda {
namespace {

// Each item has `runs` whole blocks.
template <class P>
struct GridJob {
  Positions<P, int64_t> positions;
  View grid;
  int64_t points;
  unsigned runs;
  P* partials;

  GRIDWARP_DEVICE int64_t item() const { return blockIdx.x / runs; }
  GRIDWARP_DEVICE int64_t point() const {
    return int64_t{blockIdx.x % runs} * kBlockThreads + threadIdx.x;
  }
};

template <class P, int R>
GRIDWARP_KERNEL grid_kernel(const __grid_constant__ GridJob<P> job) {
  const int64_t point = job.point();
  if (point >= job.points) return;
  const auto position = job.positions.template of<R>(job.item(), point);
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    write_float(job.grid.data, job.grid.dtype, index_of(job.grid, job.item(), a, point),
                position[a]);
  }
}

template <class P, int R>
GRIDWARP_KERNEL grid_adjoint_kernel(const __grid_constant__ GridJob<P> job) {
  const bool active = job.point() < job.points;
  const int64_t point = active ? job.point() : 0;
  Pack<P, kMatrixSide> grad{};
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    if (active)
      grad[a] =
          read_float<P>(job.grid.data, job.grid.dtype, index_of(job.grid, job.item(), a, point));
  }
  write_matrix_partial<R>(/*projective=*/false, grad,
                          job.positions.template lattice_point<R>(point),
                          job.partials + int64_t{blockIdx.x} * kMatrixEntries);
}

// Calls body(job, Constant<rank>, blocks).
template <class Body>
void with_grid_job(const Coordinates& c, const View& matrix, const View& grid, const Body& body) {
  const int64_t runs = ceil_div(c.points, kBlockThreads);
  const auto run = [&]<class P>(P) {
    const GridJob<P> job{positions_of<P, int64_t>(c, matrix), grid, c.points,
                         static_cast<unsigned>(runs), nullptr};
    with_rank(c.rank, [&](auto rank) { body(job, rank, c.batch * runs); });
  };
  has_double_coordinates(c) ? run(double{}) : run(float{});
}

}  // namespace

void affine_grid(const Coordinates& c, const View& grid, Runtime& runtime) {
  with_grid_job(c, in_axis_order(c, runtime), grid,
                [&]<class P, int R>(GridJob<P> job, Constant<R>, int64_t blocks) {
                  launch(grid_kernel<P, R>, job, blocks, 1, runtime);
                });
}

void affine_grid_adjoint(const Coordinates& c, const View& grad_grid, const View& grad_theta,
                         Runtime& runtime) {
  with_grid_job(c, {}, grad_grid, [&]<class P, int R>(GridJob<P> job, Constant<R>, int64_t blocks) {
    job.partials = scratch_array<P>(runtime, blocks * kMatrixEntries);
    launch(grid_adjoint_kernel<P, R>, job, blocks, 1, runtime);
    sum_partials<P>(c, job.partials, 1, job.runs, grad_theta, runtime);
  });
}

}  // namespace gridwarp::cuda
