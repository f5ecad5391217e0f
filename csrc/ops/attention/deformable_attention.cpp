// deformable_attention, and its primitive _attend.
#include "ops/attention/attention_levels.h"
#include "ops/common/autograd.h"
#include "ops/common/device_call.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/tensors.h"

namespace gridwarp::ops {
namespace {

Tensor allocate_attend(const Tensor& value, Sizes shapes, const Tensor& locations,
                       const Tensor& weights, at::IntArrayRef points) {
  return allocate_dense(check_attention({value, shapes, locations, weights, points}),
                        value.options(), false);
}

Tensor run_attend(const Tensor& value, Sizes shapes, const Tensor& locations, const Tensor& weights,
                  at::IntArrayRef points) {
  return compute_attention({value, shapes, locations, weights, points});
}

std::vector<Tensor> attend_formula(const Tensor& grad, const Saved& saved, const Wanted& wanted) {
  const auto [value, locations, weights] =
      attend_backward(grad, saved.tensors[0], saved.size, saved.tensors[1], saved.tensors[2],
                      saved.options, {wanted[0], wanted[1], wanted[2]});
  return {wanted[0] ? value : Tensor(), wanted[1] ? locations : Tensor(),
          wanted[2] ? weights : Tensor()};
}

Tensor attend_autograd(const Tensor& value, Sizes shapes, const Tensor& locations,
                       const Tensor& weights, at::IntArrayRef points) {
  Tensor output = below_autograd(attend, value, shapes, locations, weights, points);
  if (needs_history(value, locations, weights)) {
    record(output, {value, locations, weights}, "GridwarpAttendBackward", attend_formula,
           {{value, locations, weights}, shapes.vec(), points.vec(), {}});
  }
  if (has_tangent(value, locations, weights)) {
    set_tangent(output, attention_tangent(
                            {primal(value), shapes, primal(locations), primal(weights), points},
                            tangent_of(value), tangent_of(locations), tangent_of(weights)));
  }
  return output;
}

}  // namespace

Tensor compute_attention(AttentionOperands call) {
  Tensor output =
      allocate_attend(call.value, call.shapes, call.locations, call.weights, call.points);
  if (!prepare_result(output, call.weights.numel() > 0)) return output;
  if (needs_double_values(call)) {
    call.value = call.value.to(at::kDouble);
    return output.copy_(compute_attention(call));
  }
  DeviceCall device(output.device());
  device.backend().attend(AttentionCall(call).attention, heads_of(output), device);
  return output;
}

Tensor attend(const Tensor& value, Sizes shapes, const Tensor& locations, const Tensor& weights,
              at::IntArrayRef points) {
  static const auto op = find_operator<decltype(attend)>("gridwarp::_attend");
  return op.call(value, shapes, locations, weights, points);
}

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<gridwarp::deformable_attention>(
      m,
      "deformable_attention(Tensor value, SymInt[] spatial_shapes, Tensor sampling_locations, "
      "Tensor attention_weights, int[]? points_per_level=None) -> Tensor");
  define_primitive<allocate_attend, run_attend, attend_autograd>(
      m,
      "_attend(Tensor value, SymInt[] shapes, Tensor locations, Tensor weights, int[] points) -> "
      "Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::deformable_attention(const at::Tensor& value,
                                          c10::SymIntArrayRef spatial_shapes,
                                          const at::Tensor& sampling_locations,
                                          const at::Tensor& attention_weights,
                                          at::OptionalIntArrayRef points_per_level) {
  ops::require_kernels(value, "deformable_attention");
  ops::AttentionOperands call{value, spatial_shapes, sampling_locations, attention_weights, {}};
  ops::check_attention_tensors(call, points_per_level ? 1 : 2);
  std::vector<int64_t> even;
  if (!points_per_level) {
    const c10::SymInt levels = sampling_locations.sym_size(3);
    TORCH_CHECK(levels * call.rank() == int64_t{std::ssize(spatial_shapes)},
                "gridwarp: spatial_shapes must have ", call.rank(), " lengths for each of the ",
                levels, " levels of sampling_locations, but got ", spatial_shapes);
    even.assign(spatial_shapes.size() / call.rank(),
                sampling_locations.sym_size(4).guard_int(__FILE__, __LINE__));
    call.locations = sampling_locations.flatten(3, 4);
    call.weights = attention_weights.flatten(3, 4);
  }
  return ops::attend(ops::autocast_data(value, sampling_locations), spatial_shapes, call.locations,
                     call.weights, points_per_level.value_or(even))
      .flatten(2);
}
