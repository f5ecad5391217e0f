// interpolate: F.interpolate's arguments, turned into those of the primitive _resize.
#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/resize/resizing.h"

namespace gridwarp::ops {
namespace {

void check_one_per_axis(const Tensor& input, const char* name, size_t count) {
  TORCH_CHECK_VALUE(
      static_cast<int64_t>(count) == input.dim() - 2, "gridwarp: ", name,
      " must have an entry for each spatial axis of an input (N, C, *spatial), but got ", count,
      " for shape ", input.sym_sizes());
}

// Stock's area is adaptive average pooling, which autocast raises only for volumes on the CPU.
Tensor autocast_interpolated(const Tensor& input, std::string_view mode) {
  if (mode != "area") return autocast_resized(input);
  return raised_if(input.is_cpu() && input.dim() == 5 && autocasts(input), input);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<gridwarp::interpolate>(
      m,
      R"(interpolate(Tensor input, SymInt[]? size=None, float[]? scale_factor=None, str mode="nearest", )"
      "bool? align_corners=None, bool? recompute_scale_factor=None, bool antialias=False, "
      "bool byte_weights=False) -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::interpolate(const at::Tensor& input, at::OptionalSymIntArrayRef size,
                                 std::optional<at::ArrayRef<double>> scale_factor,
                                 std::string_view mode, std::optional<bool> align_corners,
                                 std::optional<bool> recompute_scale_factor, bool antialias,
                                 bool byte_weights) {
  ops::require_kernels(input, "interpolate");
  ops::check_image(input, "input");
  ops::ParsedResize options = ops::parse_interpolate(mode, align_corners, antialias);
  options.byte_weights = byte_weights && input.scalar_type() == at::kByte;
  TORCH_CHECK_VALUE(size.has_value() != scale_factor.has_value(),
                    "gridwarp: interpolate needs either size or scale_factor, but got ",
                    size.has_value() ? "both" : "neither");
  TORCH_CHECK_VALUE(!size.has_value() || recompute_scale_factor != true,
                    "gridwarp: recompute_scale_factor means nothing with a size");
  c10::SmallVector<double, 4> constants{ops::interpolate_cubic(antialias)};
  if (scale_factor.has_value()) {
    ops::check_one_per_axis(input, "scale_factor", scale_factor->size());
    constants.append(scale_factor->begin(), scale_factor->end());
    options.spaces_by_sizes =
        recompute_scale_factor == true || align_corners == true || mode == "area";
  } else {
    ops::check_one_per_axis(input, "size", size->size());
  }
  const auto resized = [&](const at::Tensor& part, bool = true) {
    // Stock's area gives a contiguous volume whatever its input.
    const bool is_pooled_volume = mode == "area" && part.dim() == 5;
    return ops::resize(is_pooled_volume ? part.contiguous() : part,
                       size.value_or(ops::implied_size()), ops::pack(options), constants);
  };
  if (input.scalar_type() == at::kBool && options.filter.taps != 1) {
    return resized(input.to(at::kByte)).to(at::kBool);
  }
  return ops::by_parts(ops::autocast_interpolated(input, mode), resized);
}
