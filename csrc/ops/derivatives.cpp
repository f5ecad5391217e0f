#include "ops/derivatives.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/isfinite.h>
#include <ATen/ops/meshgrid.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

namespace gridwarp::ops {
namespace {

// The options of the derivative along one component of the coordinates.
PackedOptions along(Options options, int64_t component, int64_t rank) {
  ++options.order[options.tensor_order ? rank - 1 - component : component];
  return options.pack();
}

// The derivative of the positions in a matrix. Tensors here are (N, row, *points).
class MatrixJacobian {
 public:
  MatrixJacobian(const Tensor& theta, Sizes size, const Options& options)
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

// From a change of the coordinates to that of the positions, as (N, component, *points).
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

Tensor plus(const Tensor& sum, const Tensor& term) { return sum.defined() ? sum + term : term; }

}  // namespace

Tensor sample_tangent(const Operands& call, const Tensor& d_input, const Tensor& d_coords) {
  const auto& [input, coords, size, options, constants] = call;
  const auto linear = [&](const Tensor& change) {
    return sample(change, call.coords, call.size, call.options.pack(), call.constants.slice(0, 1));
  };
  if (!d_coords.defined() || options.taps == 1) {
    return linear(d_input.defined() ? d_input : at::zeros_like(input));
  }
  Tensor sum = d_input.defined() ? linear(widened(d_input)) : Tensor();
  const int64_t rank = input.dim() - 2;
  const Tensor wide = widened(input);
  const Tensor d_position = position_tangent(call, size, d_coords);
  for (int64_t k = 0; k < rank; ++k) {
    sum = plus(sum, sample(wide, coords, size, along(options, k, rank), constants) *
                        d_position.narrow(1, k, 1));
  }
  return sum.to(input.scalar_type());
}

Tensor splat_tangent(const Operands& call, const Tensor& d_values, const Tensor& d_coords) {
  const auto& [values, coords, size, options, constants] = call;
  if (!d_coords.defined() || options.taps == 1) {
    return splat(d_values.defined() ? d_values : at::zeros_like(values), coords, size,
                 options.pack(), constants);
  }
  Tensor sum;
  if (d_values.defined()) sum = splat(widened(d_values), coords, size, options.pack(), constants);
  const int64_t rank = std::ssize(size);
  const Tensor wide = widened(values);
  const Tensor d_position = position_tangent(call, values.sym_sizes().slice(2), d_coords);
  for (int64_t k = 0; k < rank; ++k) {
    sum = plus(sum, splat(wide * d_position.narrow(1, k, 1), coords, size, along(options, k, rank),
                          constants));
  }
  return sum.to(values.scalar_type());
}

std::tuple<Tensor, Tensor> sample_cotangents(const Operands& call, const Tensor& grad,
                                             std::array<bool, 2> wanted) {
  const auto& [input, coords, size, options, constants] = call;
  const int64_t rank = input.dim() - 2;
  Tensor grad_input = input.new_empty({0});
  Tensor grad_coords = coords.new_empty({0});
  if (wanted[0]) {
    Options layout = options;
    layout.channels_last = has_channels_innermost(input);
    layout.sums_batch = input.sym_size(0) != grad.sym_size(0);
    grad_input =
        splat(grad, coords, input.sym_sizes().slice(2), layout.pack(), constants.slice(0, 1));
  }
  if (wanted[1] && options.taps == 1) {
    grad_coords = at::zeros_like(coords, {}, at::MemoryFormat::Contiguous);
  } else if (wanted[1]) {
    const Tensor wide = widened(input);
    std::vector<Tensor> components(rank);
    for (int64_t k = 0; k < rank; ++k) {
      components[k] =
          (sample(wide, coords, size, along(options, k, rank), constants) * grad).sum(1);
    }
    grad_coords =
        coords_cotangent(call, at::stack(components, 1)).to(coords.scalar_type()).contiguous();
  }
  return {grad_input, grad_coords};
}

}  // namespace gridwarp::ops
