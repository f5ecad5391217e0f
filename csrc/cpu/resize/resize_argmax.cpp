// The best channel of a resized image. The lines come from resize's own blender, so they have its
// bits, but each is only compared and then dropped.
#include <algorithm>

#include "cpu/operators.h"
#include "cpu/resize/line_blender.h"
#include "cpu/simd/memory.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// So many running maxima stay in cache while the channels pass by.
constexpr int64_t kBlockValues = 8192;

// How many lines are blended at once.
template <class F>
int64_t block_of_lines(const Blending<F>& job) {
  const int64_t fitting = kBlockValues / (job.segments.longest.results.count * job.resizing.inner);
  return smaller(larger<int64_t>(fitting, job.group),
                 job.resizing.output_size[1] * job.resizing.output_size[2]);
}

template <class S, class F = SumOf<S>>
class ArgmaxWorker {
  using V = Lanes<F>;
  using Channels = MaskOf<V>;

 public:
  ArgmaxWorker(const Blending<F>& job, int64_t channels, Runtime& runtime)
      : blender_(job, runtime),
        r_(job.resizing),
        channels_(channels),
        block_(block_of_lines(job)),
        stride_(ceil_div(job.segments.longest.results.count, kLanes<F>) * kLanes<F>),
        values_(scratch_array<S>(runtime, block_ * stride_ * r_.inner)),
        best_(scratch_array<F>(runtime, (2 * block_ + r_.inner) * stride_)),
        planes_(best_ + 2 * block_ * stride_) {}

  // Lines are numbered as those of the result, and lie in one item.
  void run(int64_t segment, Range lines, const void* from) {
    columns_ = blender_.start(segment, from);
    r_.inner > 1 ? compare_channels_last(lines) : compare_planes(lines);
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      std::copy_n(reinterpret_cast<const LaneOf<Channels>*>(best(line - lines.begin, 1)),
                  columns_.count,
                  static_cast<int64_t*>(r_.to) + line * r_.output_size[0] + columns_.first);
    }
  }

 private:
  void compare_planes(Range lines) {
    GRIDWARP_PATH("argmax: plane by plane");
    const int64_t per_plane = r_.output_size[1] * r_.output_size[2];
    int64_t first = lines.begin + lines.begin / per_plane * (channels_ - 1) * per_plane;
    for (int64_t c = 0; c < channels_; ++c, first += per_plane) {
      blender_.blend({first, first + length_of(lines)}, values_, stride_);
      for (int64_t slot = 0; slot < length_of(lines); ++slot)
        compare(values_ + slot * stride_, c, slot);
    }
  }

  void compare_channels_last(Range lines) {
    GRIDWARP_PATH("argmax: channels last");
    blender_.blend(lines, values_, stride_ * channels_);
    const Block<F> planes{planes_, stride_, 1};
    for (int64_t slot = 0; slot < length_of(lines); ++slot) {
      read_block({values_ + slot * stride_ * channels_, r_.dtype, 0, 1, channels_}, planes,
                 channels_, columns_.count);
      for (int64_t c = 0; c < channels_; ++c) compare(planes.at(c, 0), c, slot);
    }
  }

  // Part 0 has the values, and part 1 their channels.
  F* best(int64_t slot, int part) const { return best_ + (2 * slot + part) * stride_; }

  void compare(const auto* from, int64_t channel, int64_t slot) const {
    F* most = best(slot, 0);
    F* chosen = best(slot, 1);
    const Channels own = Channels{} + static_cast<LaneOf<Channels>>(channel);
    for (int64_t i = 0, count = columns_.count; i < count; i += kLanes<F>) {
      const V value = load<V>(from + i);
      const V before = channel == 0 ? value : load<V>(most + i);
      const Channels earlier = channel == 0 ? own : load_bytes<Channels>(chosen + i);
      const Channels wins = beats(value, before);
      store(most + i, wins ? value : before);
      store_lanes(chosen + i, wins ? own : earlier);
    }
  }

  LineBlender<F> blender_;
  const Resizing& r_;
  int64_t channels_, block_, stride_;
  S* values_;
  F* best_;
  F* planes_;  // one line of channels-last values, transposed
  Run columns_{};
};

}  // namespace

void resize_argmax(const Resizing& r, const Image& input, int64_t channels, Runtime& runtime) {
  assert(is_valid(r) && is_plain(r) && !r.adjoint && channels <= INT32_MAX);
  with_float(r.dtype, [&]<class S>(S) {
    Blending<SumOf<S>> job(r, runtime);
    job.image = &input;
    job.planes_per_item = channels / r.inner;
    const int64_t per_item = r.output_size[1] * r.output_size[2];
    const int64_t block = block_of_lines(job);
    const int64_t blocks = ceil_div(per_item, block);
    Workers<ArgmaxWorker<S>>(r, runtime, job, channels)
        .share_lines(job.segments.count, r.outer / job.planes_per_item * blocks, 1,
                     [&](ArgmaxWorker<S>& worker, int64_t segment, Range tasks) {
                       for (int64_t task = tasks.begin; task < tasks.end; ++task) {
                         const int64_t first = task / blocks * per_item + task % blocks * block;
                         worker.run(segment,
                                    {first, smaller(first + block, (task / blocks + 1) * per_item)},
                                    input.data);
                       }
                     });
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
