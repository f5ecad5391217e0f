// affine_grid, and its primitives _affine_grid and _affine_grid_adjoint. Each is the other's
// gradient.
#include <ATen/ops/affine_grid_generator.h>

#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/device_call.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/tensors.h"

namespace gridwarp::ops {
namespace {

Tensor allocate_affine_grid(const Tensor& theta, Sizes size, bool /*align_corners*/) {
  const int64_t rank = std::ssize(size);
  check_float(theta, "theta");
  TORCH_CHECK(rank >= 1 && rank <= kMaxRank && theta.dim() == 3 && theta.sym_size(1) == rank &&
                  theta.sym_size(2) == rank + 1,
              "gridwarp: theta must have shape (N, ", rank, ", ", rank + 1,
              ") for the spatial size ", size, ", but got ", theta.sym_sizes());
  check_axes(size, "size", 0);
  Shape shape = joined({theta.sym_size(0)}, size);
  shape.emplace_back(rank);
  return allocate_dense(shape, theta.options(), false);
}

Tensor allocate_affine_grid_adjoint(const Tensor& grad, bool /*align_corners*/) {
  const int64_t rank = check_image(grad, "grad");
  check_float(grad, "grad");
  TORCH_CHECK(grad.sym_size(-1) == rank, "gridwarp: grad must have shape (N, *spatial, ", rank,
              "), but got ", grad.sym_sizes());
  check_axes(grad.sym_sizes().slice(1, rank), "grad", 0);
  return allocate_dense({grad.sym_size(0), rank, rank + 1}, grad.options(), false);
}

Coordinates matrix_coordinates(const Tensor& theta, const Tensor& grid, bool align_corners) {
  const int64_t rank = theta.size(1);
  return coordinates_of(theta, Points(theta, 1), rank, grid.sizes().slice(1, rank),
                        {.source = Source::affine, .align_corners = align_corners});
}

Tensor run_affine_grid(const Tensor& theta, Sizes size, bool align_corners) {
  Tensor grid = allocate_affine_grid(theta, size, align_corners);
  if (!prepare_result(grid)) return grid;
  DeviceCall device(theta.device());
  device.backend().affine_grid(matrix_coordinates(theta, grid, align_corners),
                               points_of_coords(grid, Source::grid).view(), device);
  return grid;
}

Tensor run_affine_grid_adjoint(const Tensor& grad, bool align_corners) {
  Tensor grad_theta = allocate_affine_grid_adjoint(grad, align_corners);
  if (!prepare_result(grad_theta, grad.numel() > 0)) return grad_theta;
  DeviceCall device(grad.device());
  const Points held = points_of_coords(grad, Source::grid);
  const Coordinates c = matrix_coordinates(grad_theta, grad, align_corners);
  device.backend().affine_grid_adjoint(c, held.view(), c.view, device);
  return grad_theta;
}

Tensor affine_grid_autograd(const Tensor& theta, Sizes size, bool align_corners) {
  return run_linear(
      theta, [&](const Tensor& x) { return affine_grid(x, size, align_corners); },
      "GridwarpAffineGridBackward", [&] { return Saved{{}, {}, {align_corners ? 1 : 0}, {}}; },
      [](const Tensor& grad, const Saved& saved, const Wanted&) {
        return std::vector{affine_grid_adjoint(grad, saved.options[0] != 0)};
      });
}

Tensor affine_grid_adjoint_autograd(const Tensor& grid, bool align_corners) {
  return run_linear(
      grid, [&](const Tensor& x) { return affine_grid_adjoint(x, align_corners); },
      "GridwarpAffineGridAdjointBackward",
      [&] {
        return Saved{
            {}, grid.sym_sizes().slice(1, grid.dim() - 2).vec(), {align_corners ? 1 : 0}, {}};
      },
      [](const Tensor& grad, const Saved& saved, const Wanted&) {
        return std::vector{affine_grid(grad, saved.size, saved.options[0] != 0)};
      });
}

Tensor affine_grid_operator(const Tensor& theta, Sizes size, std::optional<bool> align_corners) {
  return gridwarp::affine_grid(theta, size, align_corners == true);
}

}  // namespace

Tensor affine_grid(const Tensor& theta, Sizes size, bool align_corners) {
  static const auto op = find_operator<decltype(affine_grid)>("gridwarp::_affine_grid");
  return op.call(theta, size, align_corners);
}

Tensor affine_grid_adjoint(const Tensor& grad, bool align_corners) {
  static const auto op =
      find_operator<decltype(affine_grid_adjoint)>("gridwarp::_affine_grid_adjoint");
  return op.call(grad, align_corners);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<affine_grid_operator>(
      m, "affine_grid(Tensor theta, SymInt[] size, bool? align_corners=None) -> Tensor");
  define_primitive<allocate_affine_grid, run_affine_grid, affine_grid_autograd>(
      m, "_affine_grid(Tensor theta, SymInt[] size, bool align_corners) -> Tensor");
  define_primitive<allocate_affine_grid_adjoint, run_affine_grid_adjoint,
                   affine_grid_adjoint_autograd>(
      m, "_affine_grid_adjoint(Tensor grad, bool align_corners) -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::affine_grid(const at::Tensor& theta, c10::SymIntArrayRef size,
                                 bool align_corners) {
  ops::check_dense(theta, "theta");
  TORCH_CHECK(size.size() == 4 || size.size() == 5,
              "gridwarp: size must be (N, C, H, W) or (N, C, D, H, W), but got ", size);
  TORCH_CHECK(theta.dim() == 3 && theta.sym_size(0) == size[0],
              "gridwarp: theta must hold one matrix for each of the ", size[0], " items of size ",
              size, ", but got shape ", theta.sym_sizes(), ops::batch_axis_hint(theta.dim() == 2));
  if (!ops::has_kernels(theta)) return at::affine_grid_generator_symint(theta, size, align_corners);
  return ops::affine_grid(ops::raised_if(ops::autocasts(theta), theta), size.slice(2),
                          align_corners);
}
