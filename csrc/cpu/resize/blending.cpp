// Every filter but nearest, and the adjoints: each thread blends its share of the lines.
#include <algorithm>

#include "cpu/resize/line_blender.h"
#include "cpu/resize/strategies.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class F>
void blend_lines(const Resizing& r, Runtime& runtime) {
  const Blending<F> job(r, runtime);
  Workers<LineBlender<F>>(r, runtime, job)
      .share_lines(job.segments.count, result_lines(r), job.group,
                   [&](LineBlender<F>& blender, int64_t segment, Range lines) {
                     blender.blend_segment(segment, lines, r.from, r.to);
                   });
}

// The values of one item, which is a plane or a channels-last image.
int64_t item_values(const Resizing& r, const int64_t* size) {
  return size[0] * size[1] * size[2] * r.inner;
}

// Lines of a few values cost more to find than to blend. So small items are bundled: interleaved
// into one with that many times the channels.
template <class F>
class BundleBlender {
 public:
  BundleBlender(const Resizing& r, const Blending<F>& bundle, Runtime& runtime)
      : r_(r),
        bundle_(bundle),
        size_(bundle.resizing.inner / r.inner),
        from_values_(item_values(r, from_size(r))),
        to_values_(item_values(r, to_size(r))),
        from_(scratch_array<F>(runtime, (from_values_ + to_values_) * size_)),
        to_(from_ + from_values_ * size_),
        blender_(bundle, runtime) {}

  void blend(int64_t number) {
    const int64_t first = number * size_;
    const int64_t items = smaller(size_, r_.outer - first);
    if (items < size_) std::fill_n(from_, from_values_ * size_, 0);
    // NOLINTNEXTLINE(*-const-cast): View has no const twin
    const View from{const_cast<void*>(r_.from), r_.dtype, 0, from_values_, 1};
    read_block(starting_at(from, 0, first, 0), Block<F>{from_, 1, size_}, items, from_values_);
    for (int64_t segment = 0; segment < bundle_.segments.count; ++segment) {
      blender_.blend_segment(segment, {0, result_lines(bundle_.resizing)}, from_, to_);
    }
    const View to{r_.to, r_.dtype, 0, to_values_, 1};
    write_block(Block<F>{to_, 1, size_}, starting_at(to, 0, first, 0), items, to_values_);
  }

 private:
  const Resizing& r_;
  const Blending<F>& bundle_;
  int64_t size_, from_values_, to_values_;
  F* from_;
  F* to_;
  LineBlender<F> blender_;
};

// How many items to bundle, or 0 for none.
template <class F>
int64_t bundle_size(const Resizing& r) {
  constexpr int64_t kLongestLine = 32;
  constexpr int64_t kBundleValues = 32768;
  constexpr int64_t kLargestBundle = 64;
  if (r.inner >= kLanes<F> || larger(from_size(r)[0], to_size(r)[0]) * r.inner > kLongestLine)
    return 0;
  const int64_t fitting =
      kBundleValues / larger(item_values(r, from_size(r)), item_values(r, to_size(r)));
  return smaller(smaller(fitting, r.outer), kLargestBundle) / kLanes<F> * kLanes<F>;
}

template <class F>
void blend(const Resizing& r, Runtime& runtime) {
  const int64_t size = bundle_size<F>(r);
  // The copy in another type of sums would get other positions.
  if (size == 0 || sums_in_double(r.dtype) != (sizeof(F) == 8)) return blend_lines<F>(r, runtime);
  GRIDWARP_PATH("resize: bundles of small items");
  Resizing one = r;
  one.dtype = kDTypeOf<F>;
  one.outer = 1;
  one.inner *= size;
  const Blending<F> bundle(one, runtime);
  Workers<BundleBlender<F>>(r, runtime, r, bundle)
      .share(ceil_div(r.outer, size), [](BundleBlender<F>& blender, Range bundles) {
        for (int64_t number = bundles.begin; number < bundles.end; ++number) blender.blend(number);
      });
}

}  // namespace

void resize_by_blending(const Resizing& r, Runtime& runtime) {
  sums_in_double(r) ? blend<double>(r, runtime) : blend<float>(r, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
