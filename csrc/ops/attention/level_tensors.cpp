// Deformable attention whose levels are given as CUDA tensors, for compat.deformable_detr. The host
// never reads those, so it does not wait for the device, and a graph can capture the call.
#include <ATen/ops/_assert_async.h>

#include "ops/attention/attending.h"
#include "ops/common/checks.h"
#include "ops/common/registration.h"

namespace gridwarp::ops {
namespace {

// The result, or with `grad` the three gradients. Nothing is recorded for autograd.
std::vector<Tensor> attend_level_tensors(const Tensor& value, const Tensor& shapes,
                                         const Tensor& starts, const Tensor& locations,
                                         const Tensor& weights, const std::optional<Tensor>& grad) {
  AttentionOperands call{value, {}, locations, weights, {}};
  check_attention_tensors(call, 2);
  check_same_device(value, "value", shapes, "shapes");
  check_same_device(value, "value", starts, "starts");
  const int64_t levels = locations.size(3);
  TORCH_CHECK(levels > 0 && levels <= value.size(1) &&
                  shapes.sizes() == at::IntArrayRef({levels, call.rank()}) &&
                  starts.sizes() == at::IntArrayRef({levels}),
              "gridwarp: shapes of shape ", shapes.sizes(), " and starts of shape ", starts.sizes(),
              " do not fit value of shape ", value.sizes(), " and locations of shape ",
              locations.sizes());

  // The host's checks get levels that add up, and the device then replaces them.
  std::vector<c10::SymInt> stand_ins(shapes.numel(), 1);
  stand_ins[0] = value.size(1) - (levels - 1);
  const std::vector<int64_t> points(levels, locations.size(4));
  const Tensor dense_shapes = shapes.contiguous();
  const Tensor dense_starts = starts.contiguous();
  const Tensor are_valid = starts.new_empty({}, at::kBool);
  call = {value,
          stand_ins,
          locations.flatten(3, 4),
          weights.flatten(3, 4),
          points,
          {dense_shapes.const_data_ptr<int64_t>(), dense_starts.const_data_ptr<int64_t>(),
           are_valid.mutable_data_ptr<bool>()}};

  std::vector<Tensor> results(grad ? 3 : 1);
  if (grad) {
    std::tie(results[0], results[1], results[2]) =
        compute_attention_gradients(call, *grad, {true, true, true});
  } else {
    results[0] = compute_attention(call);
  }
  // An empty call has launched nothing.
  if (value.numel() > 0 && weights.numel() > 0) {
    at::_assert_async(are_valid,
                      "gridwarp: the levels in shapes must add up to the pixels of value, and "
                      "starts must have the first pixel of each");
  }
  return results;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  const std::string schema =
      "_attend_level_tensors(Tensor value, Tensor shapes, Tensor starts, Tensor locations, "
      "Tensor weights, Tensor? grad=None) -> Tensor[]";
  m.def(schema.c_str());
  register_for<attend_level_tensors>(m, schema, {c10::DispatchKey::CUDA});
}

}  // namespace gridwarp::ops
