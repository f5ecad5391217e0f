#include "ops/attention/attention_levels.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "ops/common/tensors.h"
#include "ops/sample/derivatives.h"

namespace gridwarp::ops {
namespace {

c10::SymInt pixels_in(Sizes shape) {
  c10::SymInt product = 1;
  for (const auto& length : shape) product *= length;
  return product;
}

// The tensor with other axes in place of `count` of them. The vmap of gradcheck and of
// torch.autograd.functional has no rule for flatten() and unflatten().
Tensor with_axes(const Tensor& tensor, int64_t first, int64_t count, Sizes axes) {
  Shape shape(tensor.sym_sizes().slice(0, first));
  shape.append(axes.begin(), axes.end());
  shape.append(tensor.sym_sizes().begin() + first + count, tensor.sym_sizes().end());
  return tensor.reshape_symint(shape);
}

// One level's share of the tensors, as _sample takes them: its batch is all heads of all items.
class SampledLevel {
 public:
  SampledLevel(const AttentionOperands& call, size_t level)
      : call_(call),
        shape_(call.shape_of(level)),
        points_(call.points[level]),
        type_(call.value.dtype() == at::kDouble || call.locations.dtype() == at::kDouble
                  ? at::kDouble
                  : at::kFloat),
        options_(parse_sampling({.pixel_coords = true, .fill = {}}, Source::grid, call.rank())) {
    for (size_t before = 0; before < level; ++before) {
      first_pixel_ += pixels_in(call.shape_of(before));
      first_point_ += call.points[before];
    }
    image = image_part(call.value);
    positions = in_pixels(point_part(call.locations)) - 0.5;
    weights = point_part(call.weights).unsqueeze(1);
  }

  // (heads, D, *shape)
  Tensor image_part(const Tensor& value) const {
    const Tensor own = value.narrow_symint(1, first_pixel_, pixels_in(shape_));
    return with_axes(by_head(own).transpose(1, 2), 2, 1, shape_);
  }
  // (heads, Q, points, ...)
  Tensor point_part(const Tensor& tensor) const {
    return by_head(tensor.narrow(3, first_point_, points_));
  }
  Tensor by_head(const Tensor& tensor) const {
    return with_axes(tensor.to(type_).transpose(1, 2), 0, 2, {batch() * heads()});
  }
  // Undoes by_head().
  Tensor by_item(const Tensor& tensor) const {
    return with_axes(tensor, 0, 1, {batch(), heads()}).transpose(1, 2);
  }

  // Undoes image_part().
  Tensor from_image(const Tensor& image_like) const {
    return by_item(with_axes(image_like, 2, call_.rank(), {pixels_in(shape_)}).transpose(1, 2));
  }

  // Scales each component by the length of its axis.
  Tensor in_pixels(const Tensor& locations) const {
    auto components = locations.unbind(-1);
    for (size_t k = 0; k < components.size(); ++k) {
      components[k] = components[k] * shape_[shape_.size() - 1 - k];
    }
    return at::stack(components, -1);
  }

  // These give (heads, D, Q, points).
  Tensor samples(const Tensor& of) const {
    return sample(of, positions, implied_size(), pack(options_), kConstants);
  }
  Tensor slopes(int64_t component) const {
    return sample(image, positions, implied_size(), along(options_, component, call_.rank()),
                  kConstants);
  }

  std::tuple<Tensor, Tensor> sample_gradients(const Tensor& grad,
                                              std::array<bool, 2> wanted) const {
    return sample_backward(grad, image, positions, pack(options_), kConstants, wanted);
  }

  Tensor image, positions, weights;

 private:
  static constexpr double kConstants[] = {0};  // a cubic coefficient, which linear ignores

  c10::SymInt batch() const { return call_.value.sym_size(0); }
  c10::SymInt heads() const { return call_.value.sym_size(2); }

  const AttentionOperands& call_;
  Sizes shape_;
  int64_t points_, first_point_ = 0;
  c10::SymInt first_pixel_ = 0;
  at::ScalarType type_;
  ParsedSampling options_;
};

}  // namespace

Tensor attention_tangent(const AttentionOperands& call, const Tensor& d_value,
                         const Tensor& d_locations, const Tensor& d_weights) {
  Tensor total;
  for (size_t i = 0; i < call.points.size(); ++i) {
    const SampledLevel level(call, i);
    Tensor change = d_value.defined() ? level.samples(level.image_part(d_value)) : Tensor();
    if (d_locations.defined()) {
      const Tensor d_positions = level.in_pixels(level.point_part(d_locations)).unsqueeze(1);
      for (int64_t k = 0; k < call.rank(); ++k)
        change = plus(change, level.slopes(k) * d_positions.select(-1, k));
    }
    if (change.defined()) change = change * level.weights;
    if (d_weights.defined())
      change = plus(change, level.samples(level.image) * level.point_part(d_weights).unsqueeze(1));
    total = plus(total, level.by_item(change.sum(3).transpose(1, 2)));
  }
  return total.to(call.value.scalar_type()).contiguous();
}

std::tuple<Tensor, Tensor, Tensor> composed_attention_gradients(const AttentionOperands& call,
                                                                const Tensor& grad,
                                                                std::array<bool, 3> wanted) {
  std::vector<Tensor> values;
  std::vector<Tensor> locations;
  std::vector<Tensor> weights;
  for (size_t i = 0; i < call.points.size(); ++i) {
    const SampledLevel level(call, i);
    const Tensor own_grad = level.by_head(grad).transpose(1, 2).unsqueeze(3);
    const auto [grad_image, grad_positions] =
        level.sample_gradients(own_grad * level.weights, {wanted[0], wanted[1]});
    if (wanted[0]) values.push_back(level.from_image(grad_image));
    if (wanted[1]) locations.push_back(level.by_item(level.in_pixels(grad_positions)));
    if (wanted[2]) weights.push_back(level.by_item((level.samples(level.image) * own_grad).sum(1)));
  }
  const auto join = [](const std::vector<Tensor>& parts, int64_t dim, const Tensor& like) {
    return parts.empty() ? like.new_empty({0})
                         : at::cat(parts, dim).to(like.scalar_type()).contiguous();
  };
  return {join(values, 1, call.value), join(locations, 3, call.locations),
          join(weights, 3, call.weights)};
}

}  // namespace gridwarp::ops
