// Work on copies of an image goes a part at a time, a wave, so that the copy is still in cache
// when it is used. Threads take waves of their own if there are enough, as a copy that one core
// writes and another reads is slow to cross. Otherwise they share each wave.
#pragma once

#include "cpu/plan/walk.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// `channels` splits the items too.
enum class Split : uint8_t { nothing, items, channels };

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
  // Unless they go `in_order`, the work on a wave must ask for no further scratch.
  Waves(const Sampling& s, const Runtime& runtime, Split split, int copies, bool in_order)
      : s_(s), block_(s.channels), items_(s.image_batch), copies_(copies) {
    if (split == Split::nothing) return;
    const int64_t workers = workers_for(runtime, s.batch * s.coords.points * s.channels);
    const int64_t fitting = kCopyBytes / (pixel_count(s) * int64_t{sizeof(F)});
    if (split == Split::channels) {
      // Every block locates the points again, so under 16 channels is only to give each worker one.
      int64_t most = larger<int64_t>(fitting, 16);
      if (!in_order) most = smaller(most, s.channels * s.image_batch / workers);
      block_ = kLeastWaveChannels<F>;
      while (2 * block_ <= most) block_ *= 2;
      block_ = smaller(block_, s.channels);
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
      SerialRuntime serial;
      for (int64_t i = range.begin; i < range.end; ++i) {
        body(wave(i, scratch + worker * copies_ * copy_values(), owners_ > 1 ? serial : runtime));
      }
    });
  }

 private:
  static constexpr int64_t kCopyBytes = 1 << 20;  // per thread

  struct SerialRuntime final : Runtime {
    void* scratch(int64_t) override { return nullptr; }
    void run(int workers, Worker worker, void* state) override { worker(0, workers, state); }
  };

  // The last block takes along a remainder too short to stand alone.
  int64_t blocks() const {
    return 1 + (s_.channels - smaller<int64_t>(kLeastWaveChannels<F>, block_)) / block_;
  }
  int64_t most_channels() const { return larger(block_, s_.channels - (blocks() - 1) * block_); }
  int64_t count() const { return ceil_div(s_.image_batch, items_) * blocks(); }

  Wave<F> wave(int64_t number, F* scratch, Runtime& runtime) const {
    const int64_t block = number % blocks();
    Wave<F> wave{s_, number / blocks() * items_, block * block_, scratch, runtime};
    Sampling& part = wave.sampling;
    part.channels = block + 1 == blocks() ? s_.channels - wave.channel : block_;
    if (s_.fill != nullptr) part.fill += wave.channel * s_.fill_stride;
    if (items_ == s_.image_batch) return wave;
    part.batch = part.image_batch = smaller(items_, s_.batch - wave.item);
    part.coords.batch = smaller(s_.coords.batch, part.batch);
    part.coords.view = starting_at(s_.coords.view, wave.item, 0, 0);
    return wave;
  }

  const Sampling& s_;
  int64_t block_, items_, copies_;
  int owners_ = 1;  // 1 where threads share each wave
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
