// deform_conv2d: the sampler reads every tap of the kernel into columns, and a matrix product
// weighs them. The columns are many times the input, so they are made a chunk at a time.
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "ops/common/autograd.h"
#include "ops/common/checks.h"
#include "ops/common/public.h"
#include "ops/common/registration.h"
#include "ops/common/tensors.h"

namespace gridwarp::ops {
namespace {

using PerAxis = c10::SmallVector<int64_t, kMaxRank>;

PerAxis one_per_axis(const char* name, at::IntArrayRef given, int64_t rank, int64_t least) {
  const auto is_in_range = [&](int64_t value) { return value >= least && value <= kMaxAxisLength; };
  TORCH_CHECK_VALUE(
      (given.size() == 1 || std::ssize(given) == rank) && std::ranges::all_of(given, is_in_range),
      "gridwarp: ", name, " must be one number from ", least, " to ", kMaxAxisLength,
      ", or one for each of the ", rank, " spatial axes, but got ", given);
  return given.size() == 1 ? PerAxis(rank, given[0]) : PerAxis(given);
}

// (R, count): the indices of some elements of a shape, each times its step.
Tensor scaled_indices(const c10::SymInt& first, const c10::SymInt& count, Sizes shape,
                      at::IntArrayRef steps, c10::Device device) {
  Tensor rest = at::arange(first, first + count, at::dtype(at::kLong).device(device));
  std::vector<Tensor> indices(shape.size());
  for (size_t a = shape.size() - 1; a > 0; --a) {
    indices[a] = rest.remainder(shape[a]) * steps[a];
    rest = rest.div(shape[a], "floor");
  }
  indices[0] = rest * steps[0];
  return at::stack(indices);
}

// `bias` and `mask` may be undefined.
struct DeformOperands {
  Tensor input, offset, weight, bias, mask;
};

// The sizes are N items, C channels, O output channels, G offset groups, K taps, R spatial axes and
// P points of the output.
class DeformedConvolution : DeformOperands {
 public:
  DeformedConvolution(const DeformOperands& operands, at::IntArrayRef stride,
                      at::IntArrayRef padding, at::IntArrayRef dilation)
      : DeformOperands(operands),
        rank_(check_image(input, "input")),
        stride_(one_per_axis("stride", stride, rank_, 1)),
        padding_(one_per_axis("padding", padding, rank_, 0)),
        dilation_(one_per_axis("dilation", dilation, rank_, 1)) {
    check_types();
    check_weight();
    check_offset();
    for (const Tensor* tensor : {&input, &offset, &weight, &bias, &mask}) {
      if (!tensor->defined()) continue;
      works_in_place_ &=
          !needs_history(*tensor) && !has_tangent(*tensor) && !at::isTensorSubclassLike(*tensor);
    }
  }

  Tensor run() const {
    const c10::SymInt batch = input.sym_size(0);
    const Shape shape = joined({batch, weight.sym_size(0)}, size_);
    const Tensor offsets = offset.flatten(2);
    const Tensor masks = mask.defined() ? mask.flatten(2) : mask;
    const auto points = offsets.sym_size(2).maybe_as_int();
    // A program with dynamic shapes cannot have a loop over them.
    if (!points || !batch.maybe_as_int() || !input.sym_numel().maybe_as_int() || batch == 0) {
      return convolve(input, offsets, masks, 0).contiguous().view_symint(shape);
    }
    const int64_t step = points_per_chunk();
    const int64_t items = std::max<int64_t>(step / *points, 1);
    const Tensor result = works_in_place_ ? input.new_empty_symint(shape) : Tensor();
    // The gradient of each narrow() would be as large as the whole tensor; that of split() is not.
    const auto parts = [](const Tensor& tensor, int64_t length, int64_t dim, size_t count) {
      return tensor.defined() ? tensor.split(length, dim) : std::vector<Tensor>(count);
    };
    const auto inputs = input.split(items);
    const auto item_offsets = offsets.split(items);
    const auto item_masks = parts(masks, items, 0, inputs.size());
    const auto item_results = parts(result, items, 0, inputs.size());
    std::vector<Tensor> rows;
    for (int64_t i = 0; i < std::ssize(inputs); ++i) {
      const Tensor images = in_fast_layout(inputs[i]);
      const auto own_offsets = item_offsets[i].split(step, 2);
      const auto own_masks = parts(item_masks[i], step, 2, own_offsets.size());
      std::vector<Tensor> chunks;
      for (int64_t j = 0; j < std::ssize(own_offsets); ++j) {
        const Tensor chunk = convolve(images, own_offsets[j], own_masks[j], j * step);
        if (works_in_place_) {
          item_results[i].flatten(2).narrow(2, j * step, chunk.size(2)).copy_(chunk);
        } else {
          chunks.push_back(chunk);
        }
      }
      if (!works_in_place_) rows.push_back(chunks.size() == 1 ? chunks[0] : at::cat(chunks, 2));
    }
    return works_in_place_ ? result : at::cat(rows).view_symint(shape);
  }

 private:
  void check_types() const {
    const std::pair<const Tensor&, const char*> named[] = {
        {input, "input"}, {offset, "offset"}, {weight, "weight"}, {bias, "bias"}, {mask, "mask"}};
    for (const auto& [tensor, name] : named) {
      if (!tensor.defined()) continue;
      check_float(tensor, name);
      check_same_device(input, "input", tensor, name);
      TORCH_CHECK_TYPE(&tensor == &offset || &tensor == &mask || tensor.dtype() == input.dtype(),
                       "gridwarp: ", name, " must have the input's dtype ", dtype_name(input),
                       ", but got ", dtype_name(tensor));
    }
  }

  void check_weight() {
    check_no_axis_missing(input, weight.dim() - 2, "weight");
    check_axes(input.sym_sizes().slice(2), "input", 1);
    TORCH_CHECK(weight.dim() == input.dim() && weight.sym_numel() > 0,
                "gridwarp: weight must have shape (O, C / groups, *kernel), with ", rank_,
                " kernel axes and no length of 0, but got ", weight.sym_sizes());
    const auto known = [](const c10::SymInt& size) { return size.guard_int(__FILE__, __LINE__); };
    channels_ = known(input.sym_size(1));
    outputs_ = known(weight.sym_size(0));
    groups_ = channels_ / known(weight.sym_size(1));
    TORCH_CHECK(groups_ > 0 && groups_ * weight.sym_size(1) == channels_ && outputs_ % groups_ == 0,
                "gridwarp: weight must have shape (O, C / groups, *kernel), where groups divides "
                "both O and the input's C = ",
                channels_, ", but got ", weight.sym_sizes());
    TORCH_CHECK(!bias.defined() || (bias.dim() == 1 && bias.sym_size(0) == outputs_),
                "gridwarp: bias must have shape [", outputs_, "], but got ", bias.sym_sizes());
    for (int64_t a = 0; a < rank_; ++a) {
      const int64_t length = known(weight.sym_size(a + 2));
      check_axes(c10::SymInt(length), "weight", 1);
      const int64_t span = dilation_[a] * (length - 1) + 1;
      const c10::SymInt padded = input.sym_size(a + 2) + 2 * padding_[a];
      TORCH_SYM_CHECK(padded.sym_ge(span), "gridwarp: the kernel spans ", span,
                      " pixels of spatial axis ", a, ", but the padded input has ", padded);
      size_.push_back((padded - span) / stride_[a] + 1);
      taps_ *= length;
    }
  }

  void check_offset() {
    const auto fits = [&](const Tensor& tensor, int64_t channels) {
      return tensor.sym_sizes() == Sizes(joined({input.sym_size(0), channels}, size_));
    };
    if (offset.dim() == input.dim()) {
      offset_groups_ = offset.sym_size(1).guard_int(__FILE__, __LINE__) / taps_ / rank_;
    }
    TORCH_CHECK(offset_groups_ > 0 && fits(offset, offset_groups_ * taps_ * rank_),
                "gridwarp: offset must have shape (", input.sym_size(0), ", offset_groups * ",
                taps_ * rank_, ", *size) with the output's size ", Sizes(size_), ", but got ",
                offset.sym_sizes());
    TORCH_CHECK(channels_ % offset_groups_ == 0, "gridwarp: offset has ", offset_groups_,
                " groups, which do not divide the input's ", channels_, " channels");
    TORCH_CHECK(!mask.defined() || fits(mask, offset_groups_ * taps_),
                "gridwarp: mask must have shape ",
                Sizes(joined({input.sym_size(0), offset_groups_ * taps_}, size_)), ", but got ",
                mask.sym_sizes());
  }

  int64_t points_per_chunk() const {
    constexpr int64_t kChunkBytes = 12 << 20;
    const int64_t item_bytes = input.numel() / input.size(0) * input.element_size();
    const int64_t point_bytes = (channels_ * taps_ + outputs_) * input.element_size() +
                                (offset_groups_ + 2) * taps_ * rank_ * int64_t{sizeof(double)};
    // Each chunk gives a gradient for its whole item, so it should be no smaller than that.
    const int64_t bytes = needs_history(input) ? std::max(kChunkBytes, item_bytes) : kChunkBytes;
    return std::max<int64_t>(bytes / point_bytes, 1);
  }

  // The sampler is fastest where a pixel's channels lie together.
  Tensor in_fast_layout(const Tensor& images) const {
    constexpr int64_t kLargestCopy = 24 << 20;
    const bool pays =
        channels_ / offset_groups_ >= 8 && images.numel() * images.element_size() <= kLargestCopy;
    if (!pays) return images;
    const Tensor grouped = images.unflatten(1, {offset_groups_, -1});
    return grouped.movedim(2, -1).contiguous().movedim(-1, 2).flatten(0, 1);
  }

  // (n, G, K, R, p): where the taps of p points from `first` on read, in pixels.
  Tensor positions(const Tensor& offsets, int64_t first) const {
    const c10::SymInt count = offsets.sym_size(2);
    const auto device = input.device();
    const Tensor taps = scaled_indices(0, taps_, weight.sym_sizes().slice(2), dilation_, device);
    const Tensor corners = scaled_indices(first, count, size_, stride_, device);
    bool is_wide = input.dtype() == at::kDouble || offset.dtype() == at::kDouble;
    for (int64_t a = 0; a < rank_; ++a) {
      if (padding_[a] != 0) taps[a].sub_(padding_[a]);
      is_wide |= TORCH_GUARD_OR_FALSE(input.sym_size(a + 2).sym_gt(kLongestFloatAxis));
    }
    const auto type = is_wide ? at::kDouble : at::kFloat;
    return taps.t().unsqueeze(2).to(type) + corners.to(type) +
           offsets.unflatten(1, {offset_groups_, taps_, rank_});
  }

  // (n, O, p) from the n items of `images`, each of which may be split into its offset groups.
  Tensor convolve(const Tensor& images, const Tensor& offsets, const Tensor& masks,
                  int64_t first) const {
    const c10::SymInt items = offsets.sym_size(0);
    const c10::SymInt count = offsets.sym_size(2);
    ParsedSampling options;
    options.filter = filter_named("linear");
    options.pixel_units = options.tensor_order = true;
    const Shape by_group =
        joined({items * offset_groups_, channels_ / offset_groups_}, input.sym_sizes().slice(2));
    Tensor columns = sample(images.reshape_symint(by_group),
                            positions(offsets, first).flatten(0, 1).transpose(2, 3), implied_size(),
                            pack(options), SampleOptions{}.cubic_coeff_a);
    if (masks.defined()) {
      const Tensor factors = masks.to(input.dtype()).reshape_symint({by_group[0], 1, taps_, count});
      columns = works_in_place_ ? columns.mul_(factors) : columns * factors;
    }
    // Small items share one product.
    const int64_t depth = channels_ / groups_ * taps_;
    columns =
        columns.reshape_symint({items, groups_, depth, count}).permute({1, 2, 0, 3}).flatten(2);
    const Tensor matrices = weight.reshape({groups_, outputs_ / groups_, depth});
    const Tensor sums = bias.defined() ? bias.reshape({groups_, -1, 1}).baddbmm(matrices, columns)
                                       : matrices.bmm(columns);
    return sums.view_symint({outputs_, items, count}).transpose(0, 1);
  }

  int64_t rank_;
  PerAxis stride_, padding_, dilation_;
  int64_t channels_ = 0, outputs_ = 0, groups_ = 0, offset_groups_ = 0, taps_ = 1;
  Shape size_;
  bool works_in_place_ = true;  // nothing records the call
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(gridwarp, m) {
  define_public<gridwarp::deform_conv2d>(
      m,
      "deform_conv2d(Tensor input, Tensor offset, Tensor weight, Tensor? bias=None, "
      "int[] stride=[1], int[] padding=[0], int[] dilation=[1], Tensor? mask=None) -> Tensor");
}

}  // namespace gridwarp::ops

at::Tensor gridwarp::deform_conv2d(const at::Tensor& input, const at::Tensor& offset,
                                   const at::Tensor& weight, const std::optional<at::Tensor>& bias,
                                   at::IntArrayRef stride, at::IntArrayRef padding,
                                   at::IntArrayRef dilation,
                                   const std::optional<at::Tensor>& mask) {
  ops::require_kernels(input, "deform_conv2d");
  // As torchvision's does, it runs in float32 under autocast, and gives the input's dtype.
  const bool autocasts = ops::autocasts(input);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const auto raised = [&](const std::optional<at::Tensor>& tensor, const char* name) {
    if (!tensor || !tensor->defined()) return at::Tensor();
    ops::check_dense(*tensor, name);
    ops::tangent_of(*tensor);  // which checks that too
    return ops::raised_if(autocasts, *tensor);
  };
  const ops::DeformOperands operands{raised(input, "input"), raised(offset, "offset"),
                                     raised(weight, "weight"), raised(bias, "bias"),
                                     raised(mask, "mask")};
  return ops::DeformedConvolution(operands, stride, padding, dilation).run().to(input.dtype());
}
