// From a public call's arguments to those of a primitive.
#include "ops/common/public.h"

#include <ATen/autocast_mode.h>

#include <algorithm>

#include "core/layout.h"
#include "ops/common/checks.h"
#include "ops/common/sampling.h"
#include "ops/common/splines.h"
#include "ops/common/warning.h"

namespace gridwarp::ops {
namespace {

// Where labels are sampled, a fill that changes becomes another label.
void warn_if_fill_changes(const Tensor& input, Constants fill) {
  const auto type = input.scalar_type();
  if (!at::isIntegralType(type, /*includeBool=*/false)) return;
  for (const double value : fill) {
    const double stored =
        with_element(dtype_of(input), [&]<class S>(S) { return widen<double>(narrow<S>(value)); });
    if (std::isfinite(value) && stored != value) {
      warn(c10::str("gridwarp: ", dtype_name(input), " cannot hold the fill ", value,
                    ", so it becomes ", stored));
      return;
    }
  }
}

c10::SmallVector<double, 5> constants_of(const SampleOptions& given, const Options& options,
                                         const Tensor& input) {
  c10::SmallVector<double, 5> constants{given.cubic_coeff_a};
  const bool used = pads_with_fill(options) || options.extent != Extent::all;
  TORCH_CHECK_VALUE(used || !has_fill(given), "gridwarp: fill is ", at::ArrayRef(given.fill),
                    ", but only padding_mode='constant' or an extent uses it, and got '",
                    given.padding_mode, "'");
  // A list of zeros of the wrong length goes along too, to be refused.
  if (has_fill(given) || (given.fill.size() > 1 && input.sym_size(1) != std::ssize(given.fill))) {
    constants.append(given.fill.begin(), given.fill.end());
  }
  if (input.scalar_type() == at::kBool) {
    for (size_t i = 1; i < constants.size(); ++i) constants[i] = constants[i] != 0 ? 1 : 0;
  }
  if (options.filter.taps == 1 || options.votes) warn_if_fill_changes(input, given.fill);
  return constants;
}

}  // namespace

bool has_kernels(const Tensor& tensor) {
  return tensor.is_cpu() || tensor.is_cuda() || tensor.is_meta();
}

void require_kernels(const Tensor& tensor, const char* operator_name) {
  TORCH_CHECK(has_kernels(tensor), "gridwarp: ", operator_name, " has no kernels for device ",
              tensor.device(), "; it runs on CPU and CUDA");
}

Tensor raised_if(bool condition, const Tensor& tensor) {
  const bool half = tensor.scalar_type() == at::kHalf || tensor.scalar_type() == at::kBFloat16;
  return half && condition ? tensor.to(at::kFloat) : tensor;
}

bool autocasts(const Tensor& tensor) {
  return (tensor.is_cpu() || tensor.is_cuda()) &&
         at::autocast::is_autocast_enabled(tensor.device().type());
}

// Stock's sampler runs in float32 on the CPU, and in the wider of its two types on CUDA.
Tensor autocast_data(const Tensor& data, const Tensor& coords) {
  return raised_if(autocasts(data) && (data.is_cpu() || data.dtype() != coords.dtype()), data);
}

bool has_fill(const SampleOptions& given) {
  return std::any_of(given.fill.begin(), given.fill.end(), [](double v) { return v != 0; });
}

Tensor sample_from(Source source, const Tensor& input, const Tensor& coords, Sizes size,
                   const SampleOptions& given) {
  Options options = parse_options(given, source, check_input_rank(input, coords, source));
  const auto constants = constants_of(given, options, input);
  options.non_finite_fill = has_non_finite_fill(input, constants);
  return by_parts(autocast_data(input, coords), [&](const Tensor& part, bool real) {
    const Constants own = Constants(constants).slice(0, real ? constants.size() : 1);
    if (!options.filter.is_spline()) return sample(part, coords, size, pack(options), own);
    return sample_spline(part, coords, size, options, own, given.prefilter, own.slice(1));
  });
}

}  // namespace gridwarp::ops
