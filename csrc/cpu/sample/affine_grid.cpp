// affine_grid writes out the positions that warp_affine reads, and its adjoint sums their gradient.
#include "cpu/locate/positions.h"
#include "cpu/operators.h"
#include "cpu/plan/walk.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class P>
void write_grid(const Coordinates& c, const View& grid, Runtime& runtime) {
  const Walk walk(c, c.batch, kTilePoints);
  const Lattice<P> lattice = lattice_of<P>(c);
  const int workers = workers_for(runtime, c.batch * c.points);
  parallel_ranges(runtime, workers, c.batch * walk.tiles(), [&](Range range) {
    auto& positions = make_for_thread<Positions<P>>();
    for (int64_t i = range.begin; i < range.end; ++i) {
      const Span span = walk.span(i / walk.tiles(), i % walk.tiles());
      read_positions(c, lattice, span, positions);
      write_components(c, grid, span, positions);
    }
  });
}

template <class P>
void sum_grid(const Coordinates& c, const View& grad_grid, const View& grad_theta,
              Runtime& runtime) {
  const Walk walk(c, c.batch, kTilePoints);
  const int workers = workers_for(runtime, c.batch * c.points);
  const int64_t shares = smaller(walk.tiles(), ceil_div(int64_t{8} * workers, c.batch));
  MatrixSums* sums = zeroed_matrix_sums(runtime, c.batch * shares);
  parallel_ranges(runtime, workers, c.batch * shares, [&](Range tasks) {
    auto& grad = make_for_thread<Positions<P>>();
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const Range tiles = share(walk.tiles(), task % shares, shares);
      for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        const Span span = walk.span(task / shares, tile);
        read_components(c, grad_grid, span, grad);
        add_matrix_gradient(c, span, grad, sums[task]);
      }
    }
  });
  write_matrix_gradients(c, sums, shares, grad_theta);
}

}  // namespace

void affine_grid(const Coordinates& c, const View& grid, Runtime& runtime) {
  assert(is_valid(c) && c.source == Source::affine);
  if (has_double_coordinates(c)) return write_grid<double>(c, grid, runtime);
  write_grid<float>(c, grid, runtime);
}

void affine_grid_adjoint(const Coordinates& c, const View& grad_grid, const View& grad_theta,
                         Runtime& runtime) {
  assert(is_valid(c) && c.source == Source::affine);
  if (has_double_coordinates(c)) return sum_grid<double>(c, grad_grid, grad_theta, runtime);
  sum_grid<float>(c, grad_grid, grad_theta, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
