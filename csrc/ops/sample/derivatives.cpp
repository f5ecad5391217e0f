// The chain rule between positions and a grid, a flow or a matrix.
#include "ops/sample/derivatives.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/isfinite.h>
#include <ATen/ops/meshgrid.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include "core/source.h"

namespace gridwarp::ops {
namespace {

// The derivative of the positions in a matrix. Tensors here are (N, row, *points).
class MatrixJacobian {
 public:
  MatrixJacobian(const Tensor& theta, Sizes size, const ParsedSampling& options)
      : rank_(std::ssize(size)), projective_(theta.sym_size(1) != rank_) {
    const Tensor matrix = widened(theta);
    std::vector<Tensor> axes;
    for (const auto& length : size) {
      const Tensor index = at::arange(length, matrix.options());
      const c10::SymInt span = options.align_corners ? (length - 1).max(1) : length;
      axes.push_back(options.pixel_units ? index : (index * 2 - (length - 1)) / span);
    }
    auto columns = at::meshgrid(axes, "ij");
    if (!options.tensor_order) std::reverse(columns.begin(), columns.end());
    columns.push_back(at::ones_like(columns[0]));
    lattice_ = at::stack(columns);
    if (!projective_) return;
    const Tensor product = multiply(matrix);
    // A point on the horizon has gradient zero, which must not meet its infinite position.
    const Tensor finite = at::isfinite(numerators(product) / denominator(product)).all(1, true);
    depth_ = at::where(finite, denominator(product), 1);
    position_ = at::where(finite, numerators(product), 0) / depth_;
  }

  Tensor push(const Tensor& d_theta) const {
    Tensor product = multiply(widened(d_theta));
    if (!projective_) return product;
    return (numerators(product) - position_ * denominator(product)) / depth_;
  }

  Tensor pull(Tensor grad) const {
    if (projective_) grad = at::cat({grad, -(grad * position_).sum(1, true)}, 1) / depth_;
    return (grad.unsqueeze(2) * lattice_).flatten(3).sum(3);
  }

 private:
  // Not matmul, which autocast or TF32 would lower.
  Tensor multiply(Tensor matrix) const {
    for (int64_t a = 0; a < rank_; ++a) matrix = matrix.unsqueeze(-1);
    return (matrix * lattice_).sum(2);
  }
  Tensor numerators(const Tensor& product) const { return product.narrow(1, 0, rank_); }
  Tensor denominator(const Tensor& product) const { return product.narrow(1, rank_, 1); }

  int64_t rank_;
  bool projective_;
  Tensor lattice_, depth_, position_;
};

}  // namespace

PackedOptions along(ParsedSampling options, int64_t component, int64_t rank) {
  ++options.order[options.tensor_order ? rank - 1 - component : component];
  return pack(options);
}

std::vector<FootprintSlope> footprint_slopes(const Operands& call) {
  std::vector<FootprintSlope> slopes;
  if (!call.options.antialias) return slopes;
  const int64_t rank = call.coords.sym_size(2).guard_int(__FILE__, __LINE__) - 1;
  const int64_t side = call.coords.sym_size(1) == rank ? rank : rank + 1;
  const auto axis_of = [&](int64_t component) {
    if (component == rank) return int64_t{kHomogeneous};
    return call.options.tensor_order ? rank - 1 - component : component;
  };
  ParsedSampling options = call.options;
  ++options.order[0];
  for (int64_t i = 0; i < side * side; ++i) {
    options.matrix_entry =
        static_cast<int>(1 + kMatrixSide * axis_of(i / side) + axis_of(i % side));
    slopes.push_back({i / side, i % side, pack(options)});
  }
  return slopes;
}

Tensor entry_of(const Tensor& matrix, const FootprintSlope& slope, int64_t rank) {
  Tensor entry = matrix.select(1, slope.row).narrow(1, slope.column, 1);
  for (int64_t a = 0; a < rank; ++a) entry = entry.unsqueeze(-1);
  return widened(entry);
}

Tensor position_tangent(const Operands& call, Sizes points, const Tensor& d_coords) {
  if (call.options.source == Source::grid) return d_coords.movedim(-1, 1);
  if (call.options.source == Source::flow) return d_coords;
  return MatrixJacobian(call.coords, points, call.options).push(d_coords);
}

Tensor coords_cotangent(const Operands& call, Tensor grad) {
  if (call.coords.sym_size(0) != grad.sym_size(0)) grad = grad.sum(0, true);
  if (call.options.source == Source::grid) return grad.movedim(1, -1);
  if (call.options.source == Source::flow) return grad;
  return MatrixJacobian(call.coords, grad.sym_sizes().slice(2), call.options).pull(grad);
}

}  // namespace gridwarp::ops
