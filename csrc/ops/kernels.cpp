// The CPU, CUDA and Meta kernels of the primitives: from tensors to a back end's plain structs.
#include <torch/library.h>

#include "ops/device_call.h"
#include "ops/shapes.h"

namespace gridwarp::ops {
namespace {

// A type that the kernels only copy or wrap around is named by the integer of its size.
DType dtype_of(const Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case at::kFloat: return DType::f32;
    case at::kDouble: return DType::f64;
    case at::kHalf: return DType::f16;
    case at::kBFloat16: return DType::bf16;
    case at::kChar: return DType::i8;
    default: break;
  }
  switch (tensor.element_size()) {
    case 1: return DType::u8;
    case 2: return DType::i16;
    case 4: return DType::i32;
    default: return DType::i64;
  }
}

// The kernels' structs have no const twin, and a mutable pointer would copy a copy-on-write input.
void* address_of(const Tensor& tensor) {
  return const_cast<void*>(tensor.const_data_ptr());  // NOLINT(*-const-cast)
}

int64_t batch_stride_of(const Tensor& tensor) { return tensor.size(0) > 1 ? tensor.stride(0) : 0; }

// A tensor as a View, with its point axes merged. It holds a copy if their strides do not merge.
class Points {
 public:
  // `channel_dim` is 1 or the last; the other dimensions after the batch are points.
  Points(const Tensor& tensor, int64_t channel_dim) : tensor_(tensor), channel_dim_(channel_dim) {
    if (merge()) return;
    tensor_ = tensor.contiguous();
    merge();
  }

  int64_t count() const { return count_; }
  View view() const {
    return {address_of(tensor_), dtype_of(tensor_), batch_stride_of(tensor_),
            tensor_.stride(channel_dim_), stride_};
  }

 private:
  bool merge() {
    count_ = stride_ = 1;
    for (int64_t dim = tensor_.dim() - 1; dim > 0; --dim) {
      if (dim == channel_dim_ || tensor_.size(dim) == 1) continue;
      if (count_ == 1) stride_ = tensor_.stride(dim);
      if (tensor_.stride(dim) != stride_ * count_) return false;
      count_ *= tensor_.size(dim);
    }
    return true;
  }

  Tensor tensor_;
  int64_t channel_dim_, count_ = 1, stride_ = 1;
};

Points points_of_coords(const Tensor& coords, Source source) {
  return {coords, source == Source::grid ? coords.dim() - 1 : 1};
}

Image image_of(const Tensor& tensor) {
  Image image{address_of(tensor), dtype_of(tensor), batch_stride_of(tensor), tensor.stride(1), {}};
  for (int64_t a = 0; a < tensor.dim() - 2; ++a) image.stride[a] = tensor.stride(-1 - a);
  return image;
}

void set_innermost_first(int64_t (&to)[kMaxRank], at::IntArrayRef sizes) {
  std::fill_n(to, kMaxRank, 1);
  std::copy_n(sizes.rbegin(), std::min<size_t>(sizes.size(), kMaxRank), to);
}

Coordinates coordinates_of(const Tensor& coords, const Points& held, int64_t rank,
                           at::IntArrayRef points, const Options& options) {
  const bool projective = options.source == Source::affine && coords.size(1) > rank;
  Coordinates c{};
  c.source = projective ? Source::projective : options.source;
  c.view = held.view();
  c.rank = static_cast<int>(rank);
  c.batch = coords.size(0);
  c.points = c10::multiply_integers(points);
  set_innermost_first(c.size, points);
  c.tensor_order = options.tensor_order;
  c.pixel_units = options.pixel_units;
  c.align_corners = options.align_corners;
  return c;
}

// Between an image and the values at its sample points, in either direction.
struct SamplingCall {
  SamplingCall(const Tensor& image, const Tensor& coords, const Tensor& values,
               const Options& options, Constants constants)
      : held_coords(points_of_coords(coords, options.source)), call(image.device()) {
    s.coords =
        coordinates_of(coords, held_coords, image.dim() - 2, values.sizes().slice(2), options);
    s.taps = options.taps;
    s.batch = std::max(values.size(0), coords.size(0));
    s.channels = image.size(1);
    s.image_batch = image.size(0);
    set_innermost_first(s.size, image.sizes().slice(2));
    std::copy(options.padding.begin(), options.padding.end(), s.padding);
    std::copy(options.order.begin(), options.order.end(), s.order);
    s.cubic_a = constants[0];
    s.fill = constants.size() > 1 ? &constants[1] : nullptr;
    s.fill_stride = constants.size() > 2 ? 1 : 0;
  }

  Points held_coords;
  DeviceCall call;
  Sampling s{};
};

// Returns whether there is anything for a kernel to do; if there is not, the result is zero.
bool prepare(const Tensor& result, bool has_terms = true) {
  advise_huge_pages(result);
  if (result.numel() > 0 && !has_terms) result.zero_();
  return result.numel() > 0 && has_terms;
}

Tensor run_sample(const Tensor& input, const Tensor& coords, Sizes size, at::IntArrayRef options,
                  Constants constants) {
  Tensor output = allocate_sample(input, coords, size, options, constants);
  if (!prepare(output)) return output;
  SamplingCall job(input, coords, output, Options::unpack(options), constants);
  job.call.backend().sample(job.s, image_of(input), Points(output, 1).view(), job.call);
  return output;
}

Tensor run_splat(const Tensor& values, const Tensor& coords, Sizes size, at::IntArrayRef options,
                 Constants constants) {
  Tensor image = allocate_splat(values, coords, size, options, constants);
  if (!prepare(image, values.numel() > 0 && coords.numel() > 0)) return image;
  SamplingCall job(image, coords, values, Options::unpack(options), constants.slice(0, 1));
  const Points held(values, 1);
  job.call.backend().backward(job.s, {held.view(), {}, image_of(image), {}}, job.call);
  return image;
}

std::tuple<Tensor, Tensor> run_sample_backward(const Tensor& grad, const Tensor& input,
                                               const Tensor& coords, at::IntArrayRef options,
                                               Constants constants, std::array<bool, 2> wanted) {
  auto results = allocate_sample_backward(grad, input, coords, options, constants, wanted);
  const auto& [grad_input, grad_coords] = results;
  const auto parsed = Options::unpack(options);
  Backward b{};
  if (prepare(grad_input, grad.numel() > 0)) b.grad_input = image_of(grad_input);
  if (prepare(grad_coords, grad.numel() > 0 && parsed.taps > 1)) {
    b.grad_coords = points_of_coords(grad_coords, parsed.source).view();
  }
  if (b.grad_input.data == nullptr && b.grad_coords.data == nullptr) return results;
  SamplingCall job(input, coords, grad, parsed, constants);
  const Points held(grad, 1);
  b.grad_output = held.view();
  b.input = image_of(input);
  job.call.backend().backward(job.s, b, job.call);
  return results;
}

Coordinates lattice_of(const Tensor& theta, const Tensor& grid, bool align_corners) {
  const int64_t rank = theta.size(1);
  return coordinates_of(theta, Points(theta, 1), rank, grid.sizes().slice(1, rank),
                        {.source = Source::affine, .align_corners = align_corners});
}

Tensor run_affine_grid(const Tensor& theta, Sizes size, bool align_corners) {
  Tensor grid = allocate_affine_grid(theta, size, align_corners);
  if (!prepare(grid)) return grid;
  DeviceCall call(theta.device());
  call.backend().affine_grid(lattice_of(theta, grid, align_corners),
                             points_of_coords(grid, Source::grid).view(), call);
  return grid;
}

Tensor run_affine_grid_adjoint(const Tensor& grad, bool align_corners) {
  Tensor grad_theta = allocate_affine_grid_adjoint(grad, align_corners);
  if (!prepare(grad_theta, grad.numel() > 0)) return grad_theta;
  DeviceCall call(grad.device());
  const Points held = points_of_coords(grad, Source::grid);
  const Coordinates c = lattice_of(grad_theta, grad, align_corners);
  call.backend().affine_grid_adjoint(c, held.view(), c.view, call);
  return grad_theta;
}

Tensor run_resize(const Tensor& input, Sizes size, at::IntArrayRef options) {
  Tensor result = allocate_resize(input, size, options);
  if (!prepare(result)) return result;
  const auto parsed = ResizeOptions::unpack(options);
  const bool channels_last = resizes_channels_last(input);
  const Tensor dense = input.contiguous(input.suggest_memory_format());
  Resizing r{};
  r.from = dense.const_data_ptr();
  r.to = result.mutable_data_ptr();
  r.dtype = dtype_of(input);
  r.rank = static_cast<int>(size.size());
  r.taps = parsed.taps;
  r.inner = channels_last ? input.size(1) : 1;
  r.outer = input.size(0) * input.size(1) / r.inner;
  set_innermost_first(r.input_size, (parsed.adjoint ? result : input).sizes().slice(2));
  set_innermost_first(r.output_size, (parsed.adjoint ? input : result).sizes().slice(2));
  r.coordinate_mode = parsed.coordinate_mode;
  r.nearest_mode = parsed.nearest_mode;
  r.adjoint = parsed.adjoint;
  DeviceCall call(input.device());
  call.backend().resize(r, call);
  return result;
}

void register_kernels(torch::Library& m) {
  m.impl("_sample", TORCH_FN(run_sample));
  m.impl("_splat", TORCH_FN(run_splat));
  m.impl("_sample_backward", TORCH_FN(run_sample_backward));
  m.impl("_affine_grid", TORCH_FN(run_affine_grid));
  m.impl("_affine_grid_adjoint", TORCH_FN(run_affine_grid_adjoint));
  m.impl("_resize", TORCH_FN(run_resize));
}

}  // namespace

TORCH_LIBRARY_IMPL(gridwarp, CPU, m) { register_kernels(m); }
TORCH_LIBRARY_IMPL(gridwarp, CUDA, m) { register_kernels(m); }

TORCH_LIBRARY_IMPL(gridwarp, Meta, m) {
  m.impl("_sample", TORCH_FN(allocate_sample));
  m.impl("_splat", TORCH_FN(allocate_splat));
  m.impl("_sample_backward", TORCH_FN(allocate_sample_backward));
  m.impl("_affine_grid", TORCH_FN(allocate_affine_grid));
  m.impl("_affine_grid_adjoint", TORCH_FN(allocate_affine_grid_adjoint));
  m.impl("_resize", TORCH_FN(allocate_resize));
}

}  // namespace gridwarp::ops
