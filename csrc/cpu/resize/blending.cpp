// Every filter but nearest, and the adjoints: each thread blends its share of the lines.
#include <algorithm>

#include "cpu/resize/line_blender.h"
#include "cpu/resize/strategies.h"
#include "cpu/simd/memory.h"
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
  // A bundle has dtype F, and the dtype decides the precision of the positions.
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

// The mean of each 2 by 2 pixels of float planes, with the sums that blend_lines() would make.
void halve_planes(const Resizing& r, Runtime& runtime) {
  using V = Lanes<float>;
  constexpr int N = kLanes<float>;
  GRIDWARP_PATH("resize: halve planes");
  const int64_t width = r.output_size[0];
  const int workers = workers_for(runtime, result_lines(r) * width);
  parallel_ranges(runtime, workers, result_lines(r), [&](Range lines) {
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      for (int64_t next = 0; next < width; next += N) {
        const int64_t x = smaller(next, width - N);
        const float* from = static_cast<const float*>(r.from) + 4 * line * width + 2 * x;
        const V a = 0.5F * load<V>(from) + 0.5F * load<V>(from + 2 * width);
        const V b = 0.5F * load<V>(from + N) + 0.5F * load<V>(from + 2 * width + N);
        store(static_cast<float*>(r.to) + line * width + x,
              0.5F * shuffle<N, [](int k) { return 2 * k; }>(a, b) +
                  0.5F * shuffle<N, [](int k) { return 2 * k + 1; }>(a, b));
      }
    }
  });
}

}  // namespace

void resize_by_blending(const Resizing& r, Runtime& runtime) {
  const bool halves = r.input_size[0] == 2 * r.output_size[0] &&
                      r.input_size[1] == 2 * r.output_size[1] && copies_axis(r, 2);
  if (r.filter.taps == 0 && halves && !r.adjoint && r.dtype == DType::f32 && r.inner == 1 &&
      r.output_size[0] >= kLanes<float>)
    return halve_planes(r, runtime);
  sums_in_double(r) ? blend<double>(r, runtime) : blend<float>(r, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
