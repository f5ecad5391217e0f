// Work on copies of an image goes in waves of a few items and channels, so that the copy is still
// in cache when it is used. Threads take waves of their own if there are enough, as a copy that one
// core writes and another reads is slow to cross. Otherwise they share each wave.
#pragma once

#include <stdexcept>

#include "cpu/plan/threads.h"
#include "cpu/simd/simd.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Along which axes a call may be cut into waves.
enum class Split : uint8_t { nothing, items, items_and_channels };

// A full vector across channels.
template <class F>
constexpr int kLeastWaveChannels = kLanes<F> < 8 ? 8 : kLanes<F>;

template <class F>
struct Wave {
  Sampling sampling;
  int64_t item, channel;  // its first
  F* scratch;             // for the copies
  Runtime& runtime;
};

template <class F>
class Waves {
 public:
  // Each wave needs room for `copies` copies. Waves that need not go `in_order` may each be left to
  // one thread, whose work must then ask the runtime for no further scratch.
  Waves(const Sampling& s, const Runtime& runtime, Split split, int copies, bool in_order)
      : s_(s), channels_(s.channels), items_(s.image_batch), copies_(copies) {
    if (split == Split::nothing) return;
    const int64_t workers = workers_for(runtime, s.batch * s.coords.points * s.channels);
    const int64_t fitting = kCopyBytes / (pixel_count(s) * int64_t{sizeof(F)});
    if (split == Split::items_and_channels) {
      // Every wave locates the points again. So it has 16 channels or more, unless that leaves a
      // worker without a wave.
      int64_t most = larger<int64_t>(fitting, 16);
      if (!in_order) most = smaller(most, s.channels * s.image_batch / workers);
      channels_ = kLeastWaveChannels<F>;
      while (2 * channels_ <= most) channels_ *= 2;
      channels_ = smaller(channels_, s.channels);
    }
    const int64_t items_per_worker = larger<int64_t>(fitting / most_channels(), 1);
    items_ = smaller(items_per_worker, ceil_div(s.image_batch, workers));
    owners_ = static_cast<int>(workers);
    if (in_order || !is_balanced(count(), workers) || !fits_one_copy()) {
      owners_ = 1;
      items_ = smaller(items_per_worker * workers, s.image_batch);
    }
  }

  int64_t scratch_values() const { return owners_ * copies_ * copy_values(); }
  bool fits_one_copy() const {
    return scratch_values() <= s_.image_batch * s_.channels * pixel_count(s_);
  }
  int64_t copy_values() const { return items_ * most_channels() * pixel_count(s_); }

  // Calls body(Wave).
  template <class Body>
  void for_each(F* scratch, Runtime& runtime, const Body& body) const {
    parallel_ranges_by_worker(runtime, owners_, count(), [&](Range range, int64_t worker) {
      if (owners_ > 1) GRIDWARP_PATH("waves: one thread each");
      if (channel_steps() > 1) GRIDWARP_PATH("waves: some channels at a time");
      if (items_ < s_.image_batch) GRIDWARP_PATH("waves: some items at a time");
      SerialRuntime serial;
      ReusingRuntime shared(runtime);
      for (int64_t i = range.begin; i < range.end && !is_called_off(s_);
           ++i, shared.start_again()) {
        body(wave(i, scratch + worker * copies_ * copy_values(),
                  owners_ > 1 ? static_cast<Runtime&>(serial) : shared));
      }
    });
  }

 private:
  static constexpr int64_t kCopyBytes = 1 << 20;  // per thread

  struct SerialRuntime final : Runtime {
    void* scratch(int64_t) override {
      throw std::logic_error("gridwarp: internal error: a wave of one thread asked for scratch");
    }
    void run(int workers, Worker worker, void* state) override { worker(0, workers, state); }
  };

  // Gives each wave the scratch of the wave before it, where that is large enough.
  class ReusingRuntime final : public Runtime {
   public:
    explicit ReusingRuntime(Runtime& lender) : Runtime(lender), lender_(lender) {}
    void start_again() { next_ = 0; }
    void* scratch(int64_t bytes) override {
      if (next_ == std::ssize(kept_)) return lender_.scratch(bytes);
      auto& [memory, size] = kept_[next_++];
      if (size < bytes) memory = lender_.scratch(size = bytes);
      return memory;
    }
    void run(int workers, Worker worker, void* state) override {
      lender_.run(workers, worker, state);
    }

   private:
    struct Buffer {
      void* memory;
      int64_t size;
    };
    Runtime& lender_;
    Buffer kept_[8] = {};
    int next_ = 0;
  };

  // The last step takes along a remainder of channels that is too short to stand alone.
  int64_t channel_steps() const {
    return 1 + (s_.channels - smaller<int64_t>(kLeastWaveChannels<F>, channels_)) / channels_;
  }
  int64_t most_channels() const {
    return larger(channels_, s_.channels - (channel_steps() - 1) * channels_);
  }
  int64_t count() const { return ceil_div(s_.image_batch, items_) * channel_steps(); }

  Wave<F> wave(int64_t number, F* scratch, Runtime& runtime) const {
    const int64_t step = number % channel_steps();
    Wave<F> wave{s_, number / channel_steps() * items_, step * channels_, scratch, runtime};
    Sampling& own = wave.sampling;
    own.channels = step + 1 == channel_steps() ? s_.channels - wave.channel : channels_;
    if (s_.fill != nullptr) own.fill += wave.channel * s_.fill_stride;
    if (items_ == s_.image_batch) return wave;
    own.batch = own.image_batch = smaller(items_, s_.batch - wave.item);
    own.coords.batch = smaller(s_.coords.batch, own.batch);
    own.coords.view = starting_at(s_.coords.view, wave.item, 0, 0);
    return wave;
  }

  const Sampling& s_;
  int64_t channels_, items_, copies_;
  int owners_ = 1;  // 1 where threads share each wave
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
