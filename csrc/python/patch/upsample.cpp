// The upsample operators under F.interpolate, and their backward passes.
#include <ATen/Context.h>
#include <ATen/MetaFunctions.h>

#include <cmath>
#include <numeric>

#include "core/resize.h"
#include "ops/resize/resizing.h"
#include "python/patch/override.h"

namespace gridwarp::patch {
namespace {

// The arguments are the tensor, the output's size, for a backward pass the input's shape, for a
// mode that blends align_corners, and a scale factor or None for each axis.
struct Upsample {
  std::string_view mode;
  int64_t rank;
  bool antialias, is_backward;
  c10::KernelFunction meta;  // stock's checks, and the shape and strides of its result

  bool blends() const { return !mode.starts_with("nearest"); }
};

// One call, seen in the forward direction.
struct Resize {
  at::IntArrayRef from, to;
  c10::SmallVector<double, 3> factors;  // one for each axis, or none
};

// Where stock's kernels follow rules that ours do not, or differ from each other.
bool has_stocks_pixels(const Upsample& op, const Resize& r, const Tensor& data) {
  // Stock's float64 nearest has positions of either precision, by layout and version.
  if (!op.blends() && data.scalar_type() == at::kDouble) return false;
  // Stock refuses to antialias half precision on the CPU, and is wrong for a width of 1.
  if (op.antialias && (data.element_size() == 2 || r.to.back() == 1)) return false;
  const int64_t longest = std::max(std::ranges::max(r.to), std::ranges::max(r.from));
  // It blends bytes only in images on the CPU, and there too a width of 1 goes wrong.
  constexpr int64_t kLongestByteAxis = 16384;
  if (op.blends() && data.scalar_type() == at::kByte &&
      (op.rank != 2 || !data.is_cpu() || r.to.back() == 1 || longest > kLongestByteAxis))
    return false;
  if (longest > (op.blends() ? kMaxAxisLength : kLongestCountedAxis)) return false;
  if (!r.factors.empty() && r.factors.size() != r.from.size()) return false;
  for (size_t a = 0; a < r.factors.size(); ++a) {
    const double factor = r.factors[a];
    const auto from = static_cast<double>(r.from[a]);
    const auto to = static_cast<double>(r.to[a]);
    // Some kernels ignore the factor of an axis that keeps its length, or for nearest doubles it.
    const bool may_be_ignored = to == from || (!op.blends() && to == 2 * from);
    if (std::floor(from * factor) != to || (may_be_ignored && factor != to / from)) return false;
  }
  return true;
}

bool wins_on_bytes(const Resize& r, const Tensor& data) {
  const int64_t channels = data.size(1);
  // Our vectors hold 32 rows or columns.
  if (r.to.back() < 32 || data.size(0) * r.from[0] < 32) return false;
  if (!data.is_contiguous(at::MemoryFormat::ChannelsLast)) return true;
  if (channels != 3 && channels != 4) return channels <= 16;
  // Stock has vectors for these. We gain along the width, unless that shrinks a lot.
  const int64_t most_shrink = channels == 4 ? 1 : 10;
  return r.from[1] != r.to[1] && r.from[0] <= most_shrink * r.to[0] &&
         r.from[1] <= most_shrink * r.to[1];
}

// The classes of calls that we win, as found by the sweeps in the benchmarks. Stock's time follows
// the taps of the output. Ours also follows the input, and the tables that each axis needs.
bool is_worth_resizing(const Upsample& op, const Resize& r, const Tensor& data) {
  if (chosen().small) return true;
  if (r.from == r.to) return false;  // stock copies
  const auto values = [&](at::IntArrayRef size) {
    return std::accumulate(size.begin(), size.end(),
                           static_cast<double>(data.size(0) * data.size(1)), std::multiplies<>());
  };
  const double growth = values(r.to) / values(r.from);
  const bool is_large = std::max(values(r.from), values(r.to)) >= 8192;
  if (op.blends() && data.scalar_type() == at::kByte) return is_large && wins_on_bytes(r, data);
  if (op.antialias) return is_large;

  const bool is_cubic = op.mode == "cubic";
  const int taps = power(is_cubic ? 4 : op.blends() ? 2 : 1, static_cast<int>(op.rank));
  const auto table_rows =
      static_cast<double>(std::ranges::max(r.from)) + static_cast<double>(std::ranges::max(r.to));
  if (values(r.to) * taps < std::max(65536.0, 48 * table_rows)) return false;
  if (is_cubic) return !op.is_backward || growth >= 1.0 / 16;

  // Stock runs vectors across channels that lie together, as we do.
  if (data.size(1) > 3 && data.stride(1) == 1 && !data.is_contiguous()) {
    return op.rank > 1 &&
           (op.is_backward && op.blends() ? growth >= 2 : growth >= 4 && data.size(1) < 32);
  }
  if (r.to.back() < 4) return false;
  if (op.is_backward) return growth >= (op.blends() ? 0.25 : 2);
  if (op.rank == 1) return op.blends() && growth > 1;
  return !op.blends() || r.from.back() / 2 <= r.to.back();
}

// Dense tensors that differ only in the strides of axes of length 1 need no copy.
Tensor with_strides_of(const Tensor& result, const Tensor& like) {
  for (int64_t dim = 0; dim < like.dim(); ++dim) {
    if (like.size(dim) > 1 && result.stride(dim) != like.stride(dim)) {
      return result.new_empty_strided(like.sizes(), like.strides()).copy_(result);
    }
  }
  result.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides());
  return result;
}

void upsample(const Call& call, const Upsample& op) {
  const Tensor& data = call.tensor(0);
  const bool stock_may_refuse = data.is_cuda() && at::globalContext().deterministicAlgorithms();
  if (stock_may_refuse) return call.leave("deterministic mode");
  if (!is_plain_image(data, op.rank, /*takes_bytes=*/!op.is_backward))
    return call.leave(kOtherForm);
  const auto size = call[op.is_backward ? 2 : 1].toDimVector();
  if (std::ssize(size) != (op.is_backward ? op.rank + 2 : op.rank)) return call.leave(kOtherForm);

  const auto result_size = at::IntArrayRef(size).slice(size.size() - op.rank);
  Resize r{data.sizes().slice(2), result_size, {}};
  if (op.is_backward) std::swap(r.from, r.to);
  const size_t first_factor = call.count() - op.rank;
  for (size_t i = first_factor; i < call.count(); ++i) {
    if (!call[i].isNone()) r.factors.push_back(call[i].toDouble());
  }
  if (!is_worth_resizing(op, r, data)) return call.leave(kNoGain);
  if (!has_stocks_pixels(op, r, data)) return call.leave("torch has a rule of its own here");

  const Tensor like = call.ask(op.meta);
  const auto align_corners =
      op.blends() ? std::optional(call[first_factor - 1].toBool()) : std::nullopt;
  if (op.mode == "lanczos" && align_corners == true) return call.leave("its options");
  ops::ParsedResize options = ops::parse_interpolate(op.mode, align_corners, op.antialias);
  options.adjoint = op.is_backward;
  options.byte_weights = true;
  options.spaces_by_sizes = align_corners == true;
  c10::SmallVector<double, 4> constants{ops::interpolate_cubic(op.antialias)};
  constants.append(r.factors);
  const auto resized =
      ops::resize(data, c10::fromIntArrayRefSlow(result_size), ops::pack(options), constants);
  call.give({with_strides_of(resized, like)});
}

}  // namespace

std::vector<Override> upsample_overrides() {
  std::vector<Override> entries;
  const auto add = [&](const std::string& name, std::string_view mode, int64_t rank, auto forward,
                       auto backward) {
    const auto add_one = [&](bool is_backward, auto meta) {
      const Upsample op{mode, rank, name.ends_with("_aa"), is_backward,
                        c10::KernelFunction::makeFromUnboxedRuntimeFunction(meta)};
      entries.push_back({is_backward ? name + "_backward" : name,
                         [op](const Call& call) { upsample(call, op); }, /*is_for_autograd=*/false,
                         /*is_for_cpu_alone=*/mode == "lanczos"});  // stock has no other kernel
    };
    add_one(false, forward);
    add_one(true, backward);
  };
// The name is needed as a string and in two identifiers.
#define GRIDWARP_ADD(name, mode, rank) \
  add(#name, mode, rank, at::meta::name, at::meta::name##_backward)
  GRIDWARP_ADD(upsample_nearest1d, "nearest", 1);
  GRIDWARP_ADD(upsample_nearest2d, "nearest", 2);
  GRIDWARP_ADD(upsample_nearest3d, "nearest", 3);
  GRIDWARP_ADD(_upsample_nearest_exact1d, "nearest-exact", 1);
  GRIDWARP_ADD(_upsample_nearest_exact2d, "nearest-exact", 2);
  GRIDWARP_ADD(_upsample_nearest_exact3d, "nearest-exact", 3);
  GRIDWARP_ADD(upsample_linear1d, "linear", 1);
  GRIDWARP_ADD(upsample_bilinear2d, "linear", 2);
  GRIDWARP_ADD(upsample_trilinear3d, "linear", 3);
  GRIDWARP_ADD(upsample_bicubic2d, "cubic", 2);
  GRIDWARP_ADD(_upsample_bilinear2d_aa, "linear", 2);
  GRIDWARP_ADD(_upsample_bicubic2d_aa, "cubic", 2);
#if __has_include(<ATen/ops/_upsample_lanczos2d_aa.h>)
  GRIDWARP_ADD(_upsample_lanczos2d_aa, "lanczos", 2);
#endif
#undef GRIDWARP_ADD
  return entries;
}

}  // namespace gridwarp::patch
