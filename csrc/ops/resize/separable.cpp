// The primitive _separable, which is its own gradient with `adjoint` flipped.
#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/registration.h"
#include "ops/common/tensors.h"
#include "ops/resize/passes.h"

namespace gridwarp::ops {
namespace {

constexpr size_t kNumbersPerMap = 3;

Passes checked_passes(const Tensor& input, Sizes size, at::IntArrayRef options,
                      at::IntArrayRef paddings, Constants maps, Constants fill) {
  Passes passes{unpack_separable(options), {}, {}, fill};
  check_dense(input, "input");
  TORCH_CHECK(input.dim() >= 3, "gridwarp: input must have shape (N, C, *spatial), but got ",
              input.sym_sizes());
  check_axes(input.sym_sizes().slice(2), "input", 1);
  check_size(size, input.dim() - 2, 1);
  check_data_type(input.scalar_type(), passes.filter);
  check_data_type(passes.result_type.value_or(input.scalar_type()), passes.filter);
  check_flips(input, passes.flips);
  TORCH_CHECK_VALUE(
      (!passes.swaps_bytes && passes.cut_axis == -1) ||
          (!input.is_cuda() && !input.requires_grad() && !passes.adjoint && !maps.empty()),
      "gridwarp: options has a slab or a byte order, which are only for NumPy's arrays");
  TORCH_CHECK_VALUE(paddings.size() == size.size() &&
                        (maps.empty() || maps.size() == kNumbersPerMap * size.size()) &&
                        (fill.size() <= 1 || input.sym_size(1) == int64_t{std::ssize(fill)}) &&
                        (passes.prefilters ? passes.filter.is_spline() : !maps.empty()),
                    "gridwarp: the lists of _separable do not fit its input and filter");
  for (size_t i = 0; i < size.size(); ++i) {
    const Padding padding = passes.paddings.emplace_back(padding_with_code(paddings[i]));
    const c10::SymInt& image = passes.adjoint ? size[i] : input.sym_sizes()[i + 2];
    const c10::SymInt& other = passes.adjoint ? input.sym_sizes()[i + 2] : size[i];
    const c10::SymInt padded = image + (passes.prefilters ? 2 * margin_of(padding, image) : 0);
    check_axes(padded, "input with its margins", 1);
    if (maps.empty()) {
      TORCH_SYM_CHECK(other.sym_eq(padded), "gridwarp: the coefficients of an axis of length ",
                      image, " have length ", padded, ", but got ", other);
    } else {
      const double* map = &maps[kNumbersPerMap * i];
      passes.maps.push_back({map[0], map[1], map[2]});
    }
  }
  return passes;
}

Tensor separable_result(const Tensor& input, Sizes size, const Passes& passes,
                        const Tensor& memory = {}) {
  return allocate_dense(joined({input.sym_size(0), input.sym_size(1)}, size),
                        input.options().dtype(passes.result_type.value_or(input.scalar_type())),
                        passes.channels_last, memory);
}

Tensor allocate_separable(const Tensor& input, Sizes size, at::IntArrayRef options,
                          at::IntArrayRef paddings, Constants maps, Constants fill) {
  return separable_result(input, size, checked_passes(input, size, options, paddings, maps, fill));
}

Tensor after_passes(const Tensor& input, Sizes size, const Passes& passes, const Tensor& memory) {
  Tensor result = separable_result(input, size, passes, memory);
  if (prepare_result(result)) passes.run(input, result);
  return result;
}

Tensor run_separable(const Tensor& input, Sizes size, at::IntArrayRef options,
                     at::IntArrayRef paddings, Constants maps, Constants fill) {
  return after_passes(input, size, checked_passes(input, size, options, paddings, maps, fill), {});
}

// Saved::options holds the paddings, followed by the options of the way back.
std::vector<Tensor> separable_formula(const Tensor& grad, const Saved& saved, const Wanted&) {
  const at::IntArrayRef lists = saved.options;
  const size_t rank = saved.size.size();
  return {
      separable(grad, saved.size, lists.slice(rank), lists.slice(0, rank), saved.constants, {})};
}

Tensor separable_autograd(const Tensor& input, Sizes size, at::IntArrayRef options,
                          at::IntArrayRef paddings, Constants maps, Constants fill) {
  Tensor output = below_autograd(separable, input, size, options, paddings, maps, fill);
  if (!output.is_floating_point()) return output;
  if (needs_history(input)) {
    ParsedSeparable opposite = unpack_separable(options);
    opposite.adjoint = !opposite.adjoint;
    opposite.result_type = input.scalar_type();
    std::vector<int64_t> lists = paddings.vec();
    for (const int64_t entry : pack(opposite)) lists.push_back(entry);
    record(output, input, "GridwarpSeparableBackward", separable_formula,
           {{}, input.sym_sizes().slice(2).vec(), lists, maps.vec()});
  }
  if (has_tangent(input)) {
    set_tangent(output, separable(tangent_of(input), size, options, paddings, maps, {}));
  }
  return output;
}

}  // namespace

Tensor separable(const Tensor& input, Sizes size, at::IntArrayRef options, at::IntArrayRef paddings,
                 Constants maps, Constants fill) {
  static const auto op = find_operator<decltype(separable)>("gridwarp::_separable");
  return op.call(input, size, options, paddings, maps, fill);
}

Tensor separable_into(const Tensor& memory, const Tensor& input, Sizes size,
                      at::IntArrayRef options, at::IntArrayRef paddings, Constants maps,
                      Constants fill) {
  if (!memory.defined()) return separable(input, size, options, paddings, maps, fill);
  return after_passes(input, size, checked_passes(input, size, options, paddings, maps, fill),
                      memory);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_primitive<allocate_separable, run_separable, separable_autograd>(
      m,
      "_separable(Tensor input, SymInt[] size, int[] options, int[] paddings, float[] maps, "
      "float[] fill) -> Tensor");
}

}  // namespace gridwarp::ops
