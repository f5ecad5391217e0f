// An axis whose windows are too wide for a table is summed by torch's operators, a piece at a time
// and in float64. That leaves a tensor thousands of times smaller, whose other axes go to the back
// end.
#include "ops/resize/huge_windows.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/mul.h>

#include "core/resize_weights.h"
#include "ops/common/device_call.h"
#include "ops/resize/passes.h"

namespace gridwarp::ops {
namespace {

// Between `large`, which has the axis's inputs, and `small`, which has its outputs in float64.
void sum_in_pieces(const Resizing& r, int axis, const Tensor& large, const Tensor& small) {
  constexpr int64_t kPieceValues = 1 << 17;
  const AxisWeights<double> rule(r, axis);
  const int64_t dim = large.dim() - 1 - axis;
  const int64_t length = large.size(dim);
  const int64_t step = std::max<int64_t>(kPieceValues / (large.numel() / length), 1);

  std::vector<double> totals(rule.output_size());
  for (int64_t j = 0; j < rule.output_size(); ++j) {
    const Run run = rule.inputs_of(rule.fixed_taps(), j);
    for (int64_t i = run.first; i < run.end(); ++i) totals[j] += rule.weight_of(j, i);
  }
  // Buffers of their own for each piece would fragment the heap, which then keeps growing.
  const auto piece_shape = large.narrow(dim, 0, std::min(step, length)).sizes().vec();
  const Tensor pieces = small.new_empty(piece_shape);
  const Tensor products = r.adjoint ? Tensor() : small.new_empty(piece_shape);
  std::vector<int64_t> weights_shape(axis + 1, 1);
  weights_shape[0] = piece_shape[dim];
  const Tensor weights = at::empty(weights_shape, at::kDouble);
  const auto weights_of = [&](int64_t output, int64_t first, int64_t count) {
    if (r.filter.code == filter_named("area").code) return small.new_full({}, 1 / totals[output]);
    auto* values = weights.mutable_data_ptr<double>();
    for (int64_t i = 0; i < count; ++i)
      values[i] = rule.weight_of(output, first + i) / totals[output];
    return weights.narrow(0, 0, count).to(small.device());
  };

  for (int64_t first = 0; first < length; first += step) {
    const Run inputs{static_cast<int32_t>(first),
                     static_cast<int32_t>(std::min(step, length - first))};
    const Tensor stored = large.narrow(dim, first, inputs.count);
    const Tensor piece = pieces.narrow(dim, 0, inputs.count);
    r.adjoint ? piece.zero_() : piece.copy_(stored);
    const Run outputs = rule.outputs_of(inputs);
    for (int64_t j = outputs.first; j < outputs.end(); ++j) {
      const Run run = rule.inputs_of(rule.fixed_taps(), j);
      const int64_t begin = std::max(run.first, inputs.first);
      const int64_t count = std::min(run.end(), inputs.end()) - begin;
      const Tensor window = piece.narrow(dim, begin - first, count);
      const Tensor own = weights_of(j, begin, count);
      if (r.adjoint) {
        window.addcmul_(small.narrow(dim, j, 1), own);
      } else {
        Tensor product = products.narrow(dim, 0, count);
        small.narrow(dim, j, 1).add_(at::mul_out(product, window, own).sum(dim, /*keepdim=*/true));
      }
    }
    if (r.adjoint) stored.copy_(piece);
  }
}

}  // namespace

std::optional<int> axis_with_huge_windows(const Resizing& r) {
  int64_t widest = 16384;
  std::optional<int> found;
  // The back end must then leave this axis alone, which only a filter that interpolates does.
  for (int a = 0; a < r.rank && !is_plain(r) && r.filter.interpolates; ++a) {
    if (r.input_size[a] <= widest) continue;
    const int64_t width = AxisWeights<double>(r, a).width();
    if (width > widest) found = a;
    widest = std::max(widest, width);
  }
  return found;
}

void resize_with_huge_windows(const Resizing& r, int axis, const Tensor& from, const Tensor& to) {
  const Tensor& large = r.adjoint ? to : from;
  auto shape = large.sizes().vec();
  shape[large.dim() - 1 - axis] = r.output_size[axis];
  const Tensor small = large.new_zeros(shape, at::kDouble);
  const Tensor outputs = small.new_empty((r.adjoint ? from : to).sizes());

  Resizing rest = r;
  rest.from = (r.adjoint ? outputs : small).const_data_ptr();
  rest.to = (r.adjoint ? small : outputs).mutable_data_ptr();
  rest.dtype = DType::f64;
  rest.outer = r.outer * r.inner;
  rest.inner = 1;
  rest.input_size[axis] = r.output_size[axis];
  rest.scale_factor[axis] = 0;

  if (r.adjoint) outputs.copy_(from);
  if (!r.adjoint) sum_in_pieces(r, axis, large, small);
  DeviceCall device(from.device());
  device.backend().resize(rest, device);
  r.adjoint ? sum_in_pieces(r, axis, large, small) : convert(outputs, to);
}

}  // namespace gridwarp::ops
