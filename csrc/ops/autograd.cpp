// The Autograd kernels of the primitives: each records its way back and carries tangents forward.
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

#include "ops/derivatives.h"
#include "ops/node.h"
#include "ops/shapes.h"

namespace gridwarp::ops {
namespace {

// Forward-mode AD has a single level; torch.func nests by wrapping tensors instead.
constexpr uint64_t kLevel = 0;

template <class... Tensors>
bool needs_history(const Tensors&... tensors) {
  return c10::GradMode::is_enabled() && (tensors.requires_grad() || ...);
}

template <class... Tensors>
bool has_tangent(const Tensors&... tensors) {
  return (tensors._fw_grad(kLevel).defined() || ...);
}

Tensor primal(const Tensor& tensor) {
  return has_tangent(tensor) ? tensor._fw_primal(kLevel) : tensor;
}

void set_tangent(const Tensor& output, const Tensor& tangent) {
  output._set_fw_grad(tangent, kLevel, /*is_inplace_op=*/false);
}

template <class Op, class... Args>
auto below_autograd(const Op& op, const Args&... args) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  return op(args...);
}

std::vector<Tensor> sample_formula(const Tensor& grad, const Saved& saved,
                                   std::array<bool, 2> wanted) {
  auto [grad_input, grad_coords] = sample_backward(grad, saved.tensors[0], saved.tensors[1],
                                                   saved.options, saved.constants, wanted);
  return {wanted[0] ? grad_input : Tensor(), wanted[1] ? grad_coords : Tensor()};
}

Tensor with_batch(const Tensor& tensor, const c10::SymInt& batch) {
  Shape shape(tensor.sym_sizes());
  shape[0] = batch;
  return tensor.expand_symint(shape);
}

std::vector<Tensor> splat_formula(const Tensor& grad, const Saved& saved,
                                  std::array<bool, 2> wanted) {
  const Tensor& values = saved.tensors[0];
  const Tensor& coords = saved.tensors[1];
  const c10::SymInt batch = common_batch(values, "values", coords, "coords");
  const Tensor image = with_batch(grad, batch);
  const Constants constants = Constants(saved.constants).slice(0, 1);
  const auto gather = [&](const Tensor& from) {
    return ops::sample(from, coords, values.sym_sizes().slice(2), saved.options, constants);
  };
  std::vector<Tensor> grads(2);
  if (wanted[0]) {
    grads[0] = values.sym_size(0) == batch
                   ? gather(image)
                   : gather(widened(image)).sum(0, true).to(values.scalar_type());
  }
  if (wanted[1]) {
    grads[1] = std::get<1>(sample_backward(with_batch(values, batch), image, coords, saved.options,
                                           constants, {false, true}));
  }
  return grads;
}

// sample and splat differ only in their rules.
struct Rules {
  decltype(&sample) op;
  const char* name;
  Formula formula;
  decltype(&sample_tangent) tangent;
};

template <const Rules& kRules>
Tensor with_rules(const Tensor& data, const Tensor& coords, Sizes size, at::IntArrayRef options,
                  Constants constants) {
  Tensor output = below_autograd(kRules.op, data, coords, size, options, constants);
  if (!output.is_floating_point()) return output;
  if (needs_history(data, coords)) {
    record(output, {data, coords}, kRules.name, kRules.formula,
           {{data, coords}, {}, options.vec(), constants.vec()});
  }
  if (has_tangent(data, coords)) {
    set_tangent(output, kRules.tangent({primal(data), primal(coords), size,
                                        Options::unpack(options), constants},
                                       data._fw_grad(kLevel), coords._fw_grad(kLevel)));
  }
  return output;
}

constexpr Rules kSampleRules{sample, "GridwarpSampleBackward", sample_formula, sample_tangent};
constexpr Rules kSplatRules{splat, "GridwarpSplatBackward", splat_formula, splat_tangent};

// The fused kernel serves first-order training. To be differentiated itself, it is taken apart.
std::tuple<Tensor, Tensor> sample_backward_autograd(const Tensor& grad, const Tensor& input,
                                                    const Tensor& coords, at::IntArrayRef options,
                                                    Constants constants,
                                                    std::array<bool, 2> wanted) {
  if (!needs_history(grad, input, coords) && !has_tangent(grad, input, coords)) {
    return below_autograd(sample_backward, grad, input, coords, options, constants, wanted);
  }
  check_image(input, "input");
  return sample_cotangents(
      {input, coords, grad.sym_sizes().slice(2), Options::unpack(options), constants}, grad,
      wanted);
}

// A linear operator is its own tangent, and save() gives what its adjoint needs.
template <class Op, class Save>
Tensor linear(const Tensor& input, const Op& op, const char* name, const Save& save,
              Formula adjoint) {
  Tensor output = below_autograd(op, input);
  if (needs_history(input)) record(output, input, name, adjoint, save());
  if (has_tangent(input)) set_tangent(output, op(input._fw_grad(kLevel)));
  return output;
}

Tensor affine_grid_autograd(const Tensor& theta, Sizes size, bool align_corners) {
  return linear(
      theta, [&](const Tensor& x) { return affine_grid(x, size, align_corners); },
      "GridwarpAffineGridBackward", [&] { return Saved{{}, {}, {align_corners ? 1 : 0}, {}}; },
      [](const Tensor& grad, const Saved& saved, std::array<bool, 2>) {
        return std::vector{affine_grid_adjoint(grad, saved.options[0] != 0)};
      });
}

Tensor affine_grid_adjoint_autograd(const Tensor& grid, bool align_corners) {
  return linear(
      grid, [&](const Tensor& x) { return affine_grid_adjoint(x, align_corners); },
      "GridwarpAffineGridAdjointBackward",
      [&] {
        return Saved{
            {}, grid.sym_sizes().slice(1, grid.dim() - 2).vec(), {align_corners ? 1 : 0}, {}};
      },
      [](const Tensor& grad, const Saved& saved, std::array<bool, 2>) {
        return std::vector{affine_grid(grad, saved.size, saved.options[0] != 0)};
      });
}

Tensor resize_autograd(const Tensor& input, Sizes size, at::IntArrayRef options) {
  return linear(
      input, [&](const Tensor& x) { return resize(x, size, options); }, "GridwarpResizeBackward",
      [&] { return Saved{{}, input.sym_sizes().slice(2).vec(), options.vec(), {}}; },
      [](const Tensor& grad, const Saved& saved, std::array<bool, 2>) {
        auto opposite = ResizeOptions::unpack(saved.options);
        opposite.adjoint = !opposite.adjoint;
        return std::vector{resize(grad, saved.size, opposite.pack())};
      });
}

}  // namespace

TORCH_LIBRARY_IMPL(gridwarp, Autograd, m) {
  m.impl("_sample", TORCH_FN(with_rules<kSampleRules>));
  m.impl("_splat", TORCH_FN(with_rules<kSplatRules>));
  m.impl("_sample_backward", TORCH_FN(sample_backward_autograd));
  m.impl("_affine_grid", TORCH_FN(affine_grid_autograd));
  m.impl("_affine_grid_adjoint", TORCH_FN(affine_grid_adjoint_autograd));
  m.impl("_resize", TORCH_FN(resize_autograd));
}

}  // namespace gridwarp::ops
