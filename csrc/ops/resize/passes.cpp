// Chooses the order of the axes, and describes each pass to the back end.
#include "ops/resize/passes.h"

#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <memory>

#include "core/layout.h"
#include "ops/common/device_call.h"
#include "ops/common/tensors.h"

namespace gridwarp::ops {
namespace {

// Sorts the other axes by the stride of `to`, and merges those that run on in both tensors.
void number_lines(LinePass& pass, at::IntArrayRef shape, int64_t dim, const Strided& from,
                  const Strided& to) {
  std::vector<int64_t> others;
  for (int64_t d = 0; d < std::ssize(shape); ++d) {
    if (d != dim && shape[d] > 1) others.push_back(d);
  }
  std::ranges::sort(others, {}, [&](int64_t d) { return to.strides[d]; });
  pass.count[0] = 1;
  for (const int64_t d : others) {
    const int last = pass.axes - 1;
    if (last >= 0 && from.strides[d] == pass.from.stride[last] * pass.count[last] &&
        to.strides[d] == pass.to.stride[last] * pass.count[last]) {
      pass.count[last] *= shape[d];
      continue;
    }
    pass.from.stride[pass.axes] = from.strides[d];
    pass.to.stride[pass.axes] = to.strides[d];
    pass.count[pass.axes++] = shape[d];
  }
  pass.axes = std::max(pass.axes, 1);
}

// glibc cannot fit an aligned block, such as torch asks for, into the gap that its twin has left.
// A loop over slabs would then hold up to eight times the memory that it uses. So on the CPU this
// aligns a plain block by itself. On CUDA it gives nothing.
Tensor reusable_memory(int64_t count, const at::TensorOptions& options) {
  constexpr size_t kAlignment = 64;
  if (!options.device().is_cpu()) return {};
  size_t room = count * options.dtype().itemsize() + kAlignment;
  const std::shared_ptr<char[]> block(new char[room]);
  void* start = block.get();
  std::align(kAlignment, room - kAlignment, start, room);
  c10::profiledCPUMemoryReporter().New(start, room);
  const auto release = [block](void* own) { c10::profiledCPUMemoryReporter().Delete(own); };
  return at::from_blob(start, {count}, release, options);
}

class PassRunner {
 public:
  PassRunner(const Passes& passes, const Tensor& input, const Tensor& result, const double* fill)
      : passes_(passes),
        input_(input),
        result_(result),
        fill_(fill),
        sums_(sum_type(input.scalar_type(), result.scalar_type(), passes.as_scipy)) {}

  void run() const {
    if (passes_.kernel.defined())
      return run_pass(input_, result_, passes_.kernel_dim, passes_.flips, true);
    const std::vector<int64_t> dims = ordered_dims();
    if (dims.empty()) return run_pass(input_, result_, input_.dim() - 1, passes_.flips, false);
    // Prefiltering alone is done in place, in a tensor that has room for the margins.
    const Tensor& padded = passes_.adjoint ? input_ : result_;
    const bool result_has_room =
        result_.sizes() == padded.sizes() && (result_.dtype() == sums_ || rounds_as_scipy());
    Tensor room;
    if (passes_.maps.empty() && dims.size() > 1) {
      room = result_has_room ? result_ : allocate(padded.sizes());
    }
    Tensor from = input_;
    for (const int64_t dim : dims) {
      auto shape = from.sizes().vec();
      shape[dim] = result_.size(dim);
      const Tensor to = dim == dims.back() ? result_
                        : room.defined()   ? middle_of(room, shape)
                                           : allocate(shape);
      run_pass(from, to, dim, dim == dims.front() ? passes_.flips : 0, true);
      from = to;
    }
  }

 private:
  // SciPy's spline_filter takes the outermost axis first, and rounds a float32 result after each.
  bool rounds_as_scipy() const {
    return passes_.as_scipy && passes_.maps.empty() && result_.dtype() == at::kFloat;
  }

  bool is_cut(int64_t dim) const { return dim - 2 == passes_.cut_axis; }

  bool is_copied(int64_t dim) const {
    if (input_.size(dim) != result_.size(dim) || is_cut(dim)) return false;
    if (passes_.maps.empty()) return input_.size(dim) == 1;
    const AxisMap& map = passes_.maps[dim - 2];
    return map.scale == 1 && map.shift + map.offset == 0 &&
           (passes_.prefilters || passes_.filter.interpolates);
  }

  // Innermost first, with two exceptions. An axis that is cut, and then those that shrink, come
  // first, to keep what is in between small. And axes with a fill come last, so that a corner gets
  // it even if the other has zeros.
  std::vector<int64_t> ordered_dims() const {
    std::vector<int64_t> dims;
    for (int64_t dim = input_.dim() - 1; dim >= 2; --dim) {
      if (!is_copied(dim)) dims.push_back(dim);
    }
    std::ranges::sort(dims, {}, [&](int64_t dim) {
      const bool is_late = passes_.maps.empty() ? passes_.paddings[dim - 2].fills
                                                : result_.size(dim) >= input_.size(dim);
      return std::tuple{!is_cut(dim), is_late, rounds_as_scipy() ? dim : -dim};
    });
    return dims;
  }

  // Nearest only picks values, so they keep the result's type, which is often smaller.
  Tensor allocate(at::IntArrayRef shape) const {
    const auto type = passes_.filter.taps == 1 ? result_.scalar_type() : sums_;
    const auto options = result_.options().dtype(type);
    Tensor fresh = allocate_dense(c10::fromIntArrayRefSlow(shape), options, passes_.channels_last,
                                  reusable_memory(c10::multiply_integers(shape), options));
    advise_huge_pages(fresh);
    return fresh;
  }

  static Tensor middle_of(Tensor tensor, at::IntArrayRef shape) {
    for (int64_t dim = 2; dim < tensor.dim(); ++dim) {
      tensor = tensor.narrow(dim, (tensor.size(dim) - shape[dim]) / 2, shape[dim]);
    }
    return tensor;
  }

  void set_kernel(LinePass& pass) const {
    // The error of a sum in float32 grows with its terms.
    constexpr int64_t kMostFloatTerms = 256;
    pass.resamples = true;
    pass.kernel = passes_.kernel.const_data_ptr<double>();
    pass.kernel_width = passes_.kernel.numel();
    pass.kernel_parity = !passes_.as_scipy ? 0 : passes_.has_odd_kernel ? -1 : 1;
    pass.in_double |= pass.kernel_width > kMostFloatTerms;
    pass.axis.carry = 0;  // SciPy's filters truncate
  }

  // Without `filters`, it only converts.
  void run_pass(const Tensor& from, const Tensor& to, int64_t dim, int64_t flips,
                bool filters) const {
    const int64_t length = (passes_.adjoint ? to : from).size(dim);
    LinePass pass{};
    pass.prefilters = filters && passes_.prefilters;
    pass.resamples = filters && !passes_.maps.empty();
    pass.adjoint = passes_.adjoint;
    pass.in_double = sums_ == at::kDouble;
    pass.float_positions = passes_.float_positions;
    if (pass.resamples) pass.map = passes_.maps[dim - 2];
    pass.output_length = (passes_.adjoint ? from : to).size(dim);
    pass.first_output = is_cut(dim) ? passes_.first_output : 0;
    pass.skips_unread = is_cut(dim) && !pass.prefilters && !pass.adjoint;

    Sampling& axis = pass.axis;
    axis.filter = passes_.filter;
    axis.padding[0] = passes_.paddings[dim - 2];
    axis.rounds_up = true;
    axis.as_scipy = passes_.as_scipy;
    axis.swaps_bytes = passes_.swaps_bytes && from.is_same(input_);
    axis.coords.align_corners = passes_.align_corners;
    axis.margin[0] = pass.prefilters ? prefilter_margin(axis.padding[0], length == 1) : 0;
    set_innermost_first(axis.size, length + int64_t{2} * axis.margin[0]);
    axis.fill = fill_;
    if (passes_.kernel.defined()) set_kernel(pass);

    const Strided source(from, flips);
    const Strided target(to);
    pass.from = {source.data, dtype_of(from), source.strides[dim], {}};
    pass.to = {target.data, dtype_of(to), target.strides[dim], {}};
    number_lines(pass, to.sizes(), dim, source, target);
    DeviceCall device(from.device());
    device.backend().line_pass(pass, device);
  }

  const Passes& passes_;
  const Tensor &input_, &result_;
  const double* fill_;
  at::ScalarType sums_;
};

}  // namespace

void Passes::run(const Tensor& input, const Tensor& result) const {
  if (fill.size() <= 1 || std::ranges::none_of(paddings, &Padding::fills)) {
    return PassRunner(*this, input, result, fill.empty() ? nullptr : fill.data()).run();
  }
  for (int64_t c = 0; c < input.size(1); ++c) {
    PassRunner(*this, input.narrow(1, c, 1), result.narrow(1, c, 1), &fill[c]).run();
  }
}

void convert(const Tensor& from, const Tensor& to) {
  Passes copying;
  copying.paddings.assign(from.dim() - 2, kPaddings[0]);
  copying.maps.assign(from.dim() - 2, {0, 1, 0});
  copying.run(from, to);
}

}  // namespace gridwarp::ops
