// The best channel of a resized image. The lines come from resize's own blender, so they have its
// bits, but each is only compared and then dropped.
#include <algorithm>

#include "cpu/operators.h"
#include "cpu/resize/line_blender.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// So many running maxima stay in cache while the channels pass by.
constexpr int64_t kBlockValues = 8192;

template <class S>
class ArgmaxWorker {
  using F = SumOf<S>;
  using V = Lanes<F>;
  using Channels = MaskOf<V>;

 public:
  // `memory` has a line for the blender, one to transpose that into, and two for each of a block.
  ArgmaxWorker(const Blending<F>& job, const LineBuffers<F>& memory, int64_t worker)
      : plan_(job.plan),
        memory_(memory),
        worker_(worker),
        width_(job.plan.resizing.output_size[0]),
        blender_(job, worker) {}

  // Lines are numbered as those of the result, and lie in one item.
  void run_planar(Range lines, int64_t channels) {
    GRIDWARP_PATH("argmax: plane by plane");
    const int64_t per_plane = plan_.resizing.output_size[1] * plan_.resizing.output_size[2];
    const int64_t to_first_channel = lines.begin / per_plane * (channels - 1) * per_plane;
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        blender_.blend(line + to_first_channel + c * per_plane, values());
        compare(values(), c, line - lines.begin);
      }
    }
    for (int64_t line = lines.begin; line < lines.end; ++line) write(line, line - lines.begin);
  }

  void run_channels_last(Range lines, int64_t channels) {
    GRIDWARP_PATH("argmax: channels last");
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      blender_.blend(line, values());
      const Block<F> planes{memory_.at(worker_, 1), width_, 1};
      read_block({values(), plan_.resizing.dtype, 0, 1, channels}, planes, channels, width_);
      for (int64_t c = 0; c < channels; ++c) compare(planes.at(c, 0), c, 0);
      write(line, 0);
    }
  }

 private:
  S* values() const { return reinterpret_cast<S*>(memory_.at(worker_)); }
  // Part 0 has the values, and part 1 their channels.
  F* best(int64_t slot, int part) const { return memory_.at(worker_, 2 + 2 * slot + part); }

  void write(int64_t line, int64_t slot) const {
    std::copy_n(reinterpret_cast<const LaneOf<Channels>*>(best(slot, 1)), width_,
                static_cast<int64_t*>(plan_.resizing.to) + line * width_);
  }

  void compare(const auto* from, int64_t channel, int64_t slot) const {
    F* most = best(slot, 0);
    F* chosen = best(slot, 1);
    const Channels own = Channels{} + static_cast<LaneOf<Channels>>(channel);
    for (int64_t i = 0, count = width_; i < count; i += kLanes<F>) {
      const V value = load<V>(from + i);
      const V before = channel == 0 ? value : load<V>(most + i);
      const Channels earlier = channel == 0 ? own : load_bytes<Channels>(chosen + i);
      const Channels wins = beats(value, before);
      store(most + i, wins ? value : before);
      store_lanes(chosen + i, wins ? own : earlier);
    }
  }

  const ResizePlan<F>& plan_;
  const LineBuffers<F>& memory_;
  int64_t worker_, width_;
  LineBlender<S> blender_;
};

}  // namespace

void resize_argmax(const Resizing& r, const Image& input, int64_t channels, Runtime& runtime) {
  assert(is_valid(r) && !r.adjoint && channels <= INT32_MAX);
  with_float(r.dtype, [&]<class S>(S) {
    using F = SumOf<S>;
    Blending<F> job(r, runtime);
    job.plan.image = &input;
    job.plan.planes_per_item = channels / r.inner;
    const int64_t per_item = r.output_size[1] * r.output_size[2];
    const int64_t block = clamp<int64_t>(kBlockValues / r.output_size[0], 1, per_item);
    const int64_t blocks = ceil_div(per_item, block);
    const LineBuffers<F> memory(job.plan, job.plan.to_line, r.inner > 1 ? 4 : 2 + 2 * block,
                                runtime);
    const int64_t tasks = r.outer / job.plan.planes_per_item * blocks;
    parallel_ranges_by_worker(runtime, job.plan.workers, tasks, [&](Range range, int64_t number) {
      ArgmaxWorker<S> worker(job, memory, number);
      for (int64_t task = range.begin; task < range.end; ++task) {
        const int64_t first = task / blocks * per_item + task % blocks * block;
        const Range lines{first, smaller(first + block, (task / blocks + 1) * per_item)};
        r.inner > 1 ? worker.run_channels_last(lines, channels)
                    : worker.run_planar(lines, channels);
      }
    });
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
