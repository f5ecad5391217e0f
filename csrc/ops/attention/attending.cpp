#include "ops/attention/attending.h"

#include <algorithm>

#include "core/axis.h"
#include "ops/common/checks.h"
#include "ops/common/tensors.h"

namespace gridwarp::ops {
namespace {

void check_points(const AttentionOperands& call) {
  const auto levels = std::ssize(call.points);
  TORCH_CHECK(levels > 0 && std::ssize(call.shapes) == levels * call.rank(),
              "gridwarp: spatial_shapes must have ", call.rank(), " lengths for each of the ",
              levels, " levels of the points, and at least one level, but got ", call.shapes);
  int64_t total = 0;
  for (const int64_t count : call.points) {
    TORCH_CHECK(count >= 0 && count <= kMaxAxisLength - total,
                "gridwarp: points_per_level must be from 0 to 2^31 - 1 in all, but got ",
                call.points);
    total += count;
  }
  TORCH_CHECK(call.locations.sym_size(3) == total, "gridwarp: points_per_level ", call.points,
              " adds up to ", total, ", but sampling_locations has ", call.locations.sym_size(3),
              " points");
}

// Symbolic lengths may have come from a tensor's data. They are checked when the program runs.
void check_pixels(const AttentionOperands& call) {
  const auto lengths = c10::asIntArrayRefSlowOpt(call.shapes);
  if (!lengths) return;
  check_axes(call.shapes, "spatial_shapes", 1);
  double total = 0;  // which cannot overflow
  for (size_t level = 0; level < call.points.size(); ++level) {
    double pixels = 1;
    for (const int64_t length : lengths->slice(level * call.rank(), call.rank()))
      pixels *= static_cast<double>(length);
    total += pixels;
  }
  TORCH_CHECK(
      total <= kMaxAxisLength,
      "gridwarp: all levels together may have up to 2^31 - 1 pixels, but spatial_shapes is ",
      call.shapes);
  const auto pixels = static_cast<int64_t>(total);
  TORCH_CHECK(call.value.sym_size(1) == pixels, "gridwarp: spatial_shapes ", call.shapes,
              " adds up to ", pixels, " pixels, but value of shape ", call.value.sym_sizes(),
              " has ", call.value.sym_size(1));
}

}  // namespace

void check_attention_tensors(const AttentionOperands& call, int64_t point_axes) {
  const Tensor& value = call.value;
  check_float(value, "value");
  check_float(call.locations, "sampling_locations");
  check_float(call.weights, "attention_weights");
  check_same_device(value, "value", call.locations, "sampling_locations");
  check_same_device(value, "value", call.weights, "attention_weights");
  TORCH_CHECK(value.dim() == 4,
              "gridwarp: value must have shape (N, pixels, heads, channels), but got ",
              value.sym_sizes());
  const Sizes shape = call.locations.sym_sizes();
  TORCH_CHECK(std::ssize(shape) == 4 + point_axes && (shape.back() == 2 || shape.back() == 3),
              "gridwarp: sampling_locations must have shape (N, queries, heads, levels, points, 2 "
              "or 3), or "
              "(N, queries, heads, all points, 2 or 3) with points_per_level, but got ",
              shape);
  TORCH_CHECK(
      shape[0] == value.sym_size(0) && shape[2] == value.sym_size(2),
      "gridwarp: value and sampling_locations must have the same batch and heads, but got shapes ",
      value.sym_sizes(), " and ", shape);
  const Sizes points = shape.slice(0, shape.size() - 1);
  TORCH_CHECK(call.weights.sym_sizes() == points, "gridwarp: attention_weights must have shape ",
              points, ", like sampling_locations without its last axis, but got ",
              call.weights.sym_sizes());
}

std::vector<c10::SymInt> check_attention(const AttentionOperands& call) {
  check_attention_tensors(call, 1);
  check_points(call);
  check_pixels(call);
  const Sizes value = call.value.sym_sizes();
  return {value[0], call.locations.sym_size(1), value[2], value[3]};
}

bool needs_double_values(const AttentionOperands& call) {
  const auto is_long = [](const c10::SymInt& length) {
    return length > static_cast<int64_t>(kExactRange<float>);
  };
  return call.value.dtype() != at::kDouble &&
         (call.locations.dtype() == at::kDouble || std::ranges::any_of(call.shapes, is_long));
}

HeadView heads_of(const Tensor& tensor) {
  const Strided at(tensor);
  return {at.data, dtype_of(tensor), at.strides[0], at.strides[1], at.strides[2], at.strides[3]};
}

AttentionCall::AttentionCall(const AttentionOperands& call) {
  Level level{};
  for (size_t i = 0; i < call.points.size(); ++i) {
    int64_t size[kMaxRank];
    set_innermost_first(size, C10_AS_INTARRAYREF_SLOW(call.shape_of(i)));
    std::ranges::copy(size, level.size);
    level.end_point += static_cast<int32_t>(call.points[i]);
    levels.push_back(level);
    level.first_pixel += level.size[0] * level.size[1] * level.size[2];
  }
  const auto value = call.value.sizes();
  attention = {static_cast<int>(call.rank()),
               value[0],
               value[1],
               value[2],
               value[3],
               call.locations.size(1),
               call.locations.size(3),
               std::ssize(levels),
               levels.data(),
               heads_of(call.value),
               heads_of(call.locations),
               heads_of(call.weights),
               call.locations.stride(4),
               call.level_tensors};
}

}  // namespace gridwarp::ops
