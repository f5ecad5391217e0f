// Blending in two steps: along the innermost axis, and across the lines of the other axes.
#pragma once

#include "cpu/resize/line_table.h"
#include "cpu/resize/wide_pixels.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// to = weight * from, plus what `to` holds if `add`.
template <class S, class F>
GRIDWARP_INLINE void add_scaled(const S* from, F weight, F* to, int64_t count, bool add) {
  int64_t i = 0;
  const auto run = [&]<class V>(V) GRIDWARP_LAMBDA {
    constexpr int N = kCountIn<V>;
    for (; i + N <= count; i += N) {
      store(to + i, mul_add(broadcast<V>(weight), load<V>(from + i), add ? load<V>(to + i) : V{}));
    }
  };
  run(Lanes<F>{});
  run(F{});
}

// Resizes one line along the innermost axis. With `add`, continues the sums in `to` term by term.
template <class F>
void resize_line(const ResizePlan<F>& plan, const LineTable<F> line, const F* from, F* to,
                 bool add) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  const int64_t from_line = plan.from_line;
  if (line.index != nullptr) {
    GRIDWARP_PATH("resize: blend by the line table");
    for (int64_t i = 0; i < line.length; i += N) {
      V sum = add ? load<V>(to + i) : V{};
      for (int64_t at = i; at < line.depth * line.length; at += line.length) {
        const V weight = load<V>(line.weight + at);
        const V next = mul_add(weight, pick<V>(from, from_line, line.index + at), sum);
        sum = Math<V>::abs(weight) >= V{} ? next : sum;
      }
      store(to + i, sum);
    }
    return;
  }
  GRIDWARP_PATH("resize: blend whole pixels");
  const int64_t inner = plan.resizing.inner;
  const ResizeTable<F> table = plan.tables[0];
  for (int64_t x = 0, width = plan.to_line / inner; x < width; ++x, to += inner) {
    const Run run = table.runs[x];
    if (run.count == 0 && !add) memset(to, 0, inner * sizeof(F));
    for (int k = 0; k < run.count; ++k) {
      add_scaled(from + (run.first + k) * inner, table.weight(x, k), to, inner, add || k > 0);
    }
  }
}

// Per-thread lines in F, with room for a partial vector.
template <class F>
class LineBuffers {
 public:
  LineBuffers(const ResizePlan<F>& plan, int64_t length, int count, Runtime& runtime)
      : stride_(ceil_div(length, kFloatsPerCacheLine) * kFloatsPerCacheLine + kFloatsPerCacheLine),
        count_(count),
        data_(scratch_array<F>(runtime, plan.workers * count * stride_)) {}
  F* at(int64_t worker, int64_t line = 0) const {
    return data_ + (worker * count_ + line) * stride_;
  }

 private:
  int64_t stride_, count_;
  F* data_;
};

// The step along the innermost axis is the dear one, so it runs on whichever side has fewer lines.
enum class Order : uint8_t {
  lines_first,  // blend the source lines, and resize their sum
  cached,       // resize each source line once, and keep it for the next few lines of the result
  memory,       // the adjoint of nearest, which adds its terms in memory order as TensorFlow does
};

inline Order order_of(const Resizing& r) {
  if (r.filter.taps == 1) return Order::memory;
  const bool grows = to_size(r)[1] * to_size(r)[2] > from_size(r)[1] * from_size(r)[2];
  return grows && !r.adjoint ? Order::cached : Order::lines_first;
}

// What all threads share.
template <class F>
struct Blending {
  Blending(const Resizing& r, Runtime& runtime)
      : plan(r, runtime),
        table(line_table_of(plan, runtime)),
        order(order_of(r)),
        slots(order == Order::cached ? power(r.filter.taps, r.rank - 1) : 0),
        sources(plan, plan.from_line, 1, runtime),
        resized(plan, plan.to_line, slots + 1, runtime) {}

  ResizePlan<F> plan;
  LineTable<F> table;
  Order order;
  int slots;  // of the cache; the line after them in `resized` holds the sum
  LineBuffers<F> sources, resized;
};

// One per thread.
template <class S, class F = SumOf<S>>
class LineBlender {
 public:
  LineBlender(const Blending<F>& job, int64_t worker)
      : job_(job), plan_(job.plan), worker_(worker) {
    for (int64_t& line : cached_) line = -1;
  }

  // Writes one line of the result to `out`.
  void blend(int64_t line, S* out) {
    if (blend_wide_pixels(plan_, line, out)) return;
    const Resizing& r = plan_.resizing;
    F* sum = job_.resized.at(worker_, job_.slots);
    if constexpr (std::is_same_v<S, F>) {
      // The line table writes whole vectors, which must not pass the end of the line.
      const bool fits = job_.table.index == nullptr || job_.table.length == plan_.to_line;
      if (job_.order == Order::cached || fits) sum = out;
    }
    bool started = false;
    plan_.for_sources(line, [&](int64_t source, F weight) {
      add(source, weight, sum, started);
      started = true;
    });
    if (!started) {
      GRIDWARP_PATH("resize: a line that nothing reads");
      memset(out, 0, plan_.to_line * sizeof(S));
      return;
    }
    if (job_.order == Order::lines_first)
      resize_line(plan_, job_.table, source_buffer(), sum, false);
    if (static_cast<void*>(sum) != out) {
      write_block(Block<F>{sum, 0, 1}, View{out, r.dtype, 0, 0, 1}, 1, plan_.to_line);
    }
  }

 private:
  void add(int64_t source, F weight, F* sum, bool started) {
    switch (job_.order) {
      case Order::lines_first:
        GRIDWARP_PATH("resize: lines first");
        return add_scaled(stored(source), weight, source_buffer(), plan_.from_line, started);
      case Order::cached:
        GRIDWARP_PATH("resize: cached lines");
        return add_scaled(resized(source), weight, sum, plan_.to_line, started);
      case Order::memory:
        GRIDWARP_PATH("resize: in memory order");
        return resize_line(plan_, job_.table, widened(source), sum, started);
    }
  }

  F* source_buffer() const { return job_.sources.at(worker_); }

  const S* stored(int64_t source) const { return plan_.template source_line<S>(source); }

  const F* widened(int64_t source) const {
    if constexpr (std::is_same_v<S, F>) return stored(source);
    add_scaled(stored(source), F{1}, source_buffer(), plan_.from_line, false);
    return source_buffer();
  }

  // The source lines of one line of the result all get different slots.
  const F* resized(int64_t source) {
    const int taps = plan_.resizing.filter.taps;
    const int64_t height = from_size(plan_.resizing)[1];
    const int64_t slot = (source / height * taps + source % height % taps) % job_.slots;
    F* line = job_.resized.at(worker_, slot);
    if (cached_[slot] != source) resize_line(plan_, job_.table, widened(source), line, false);
    cached_[slot] = source;
    return line;
  }

  const Blending<F>& job_;
  const ResizePlan<F>& plan_;
  int64_t worker_;
  int64_t cached_[kMostResizeTaps * kMostResizeTaps];  // which source line each slot holds
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
