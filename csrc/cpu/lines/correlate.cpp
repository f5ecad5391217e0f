// A pass with a kernel. A task copies some neighbouring lines and their padding into a dense
// buffer. Each tap is then the same distance from every value, so one flat loop serves every
// layout.
#include <algorithm>

#include "core/lines.h"
#include "cpu/operators.h"
#include "cpu/plan/threads.h"
#include "cpu/simd/memory.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

template <class F>
class Correlator {
  static constexpr int kVectors = 4;
  static constexpr int64_t kStep = int64_t{kVectors} * kLanes<F>;
  static constexpr int64_t kChunkValues = 8192 / sizeof(F);

 public:
  Correlator(const LinePass& pass, Runtime& runtime)
      : pass_(pass),
        axis_(pass),
        length_(pass.output_length),
        radius_(pass.kernel_width / 2),
        width_(lines_per_task(pass)),
        across_(ceil_div(pass.count[0], width_)),
        padded_values_(ceil_div((length_ + 2 * radius_) * width_, kStep) * kStep + kStep),
        kernel_(scratch_array<F>(runtime, pass.kernel_width)),
        margins_(scratch_array<int32_t>(runtime, 2 * radius_ + 1)) {
    for (int64_t k = 0; k <= 2 * radius_; ++k) kernel_[k] = static_cast<F>(pass.kernel[k]);
    for (int64_t k = 0; k < 2 * radius_; ++k) margins_[k] = axis_.source(margin_row(k) - radius_);
  }

  void run(Runtime& runtime) const {
    const int64_t tasks = across_ * (line_count(pass_) / pass_.count[0]);
    const int64_t values = line_count(pass_) * length_ * (1 + radius_ / 8);
    const auto workers = static_cast<int>(smaller<int64_t>(workers_for(runtime, values), tasks));
    const int64_t per_worker = padded_values_ + kChunkValues + kStep;
    F* buffers = scratch_array<F>(runtime, workers * per_worker);
    parallel_ranges_by_worker(runtime, workers, tasks, [&](Range range, int64_t worker) {
      for (int64_t task = range.begin; task < range.end; ++task)
        run_task(task, buffers + worker * per_worker);
    });
  }

 private:
  static int64_t lines_per_task(const LinePass& pass) {
    const bool is_innermost = std::abs(pass.to.step) == 1 && std::abs(pass.from.step) == 1;
    if (is_innermost && pass.output_length >= kStep) return 1;
    // A window should fit the first-level cache, and all the rows the second.
    const auto fitting = [](int64_t bytes, int64_t rows) {
      return bytes / int64_t{sizeof(F)} / rows;
    };
    const int64_t rows = pass.output_length + pass.kernel_width;
    const int64_t best = smaller(fitting(20 << 10, pass.kernel_width), fitting(256 << 10, rows));
    const int64_t most = clamp<int64_t>(fitting(4 << 20, rows), 1, kChunkValues / 4);
    return smaller(smaller(larger(best / kStep, int64_t{1}) * kStep, most), pass.count[0]);
  }

  int64_t margin_row(int64_t k) const { return k < radius_ ? k : k + length_; }

  void run_task(int64_t task, F* padded) const {
    const auto [outer, part] = std::div(task, across_);
    const int64_t lines = smaller(width_, pass_.count[0] - part * width_);
    // The elements of a line are the view's channels, and the lines its points.
    const auto view = [&, outer = outer, part = part](const Lines& all) {
      return starting_at(View{all.data, all.dtype, 1, all.step, all.stride[0]},
                         line_offset(pass_, all, outer, 1), 0, part * width_);
    };
    F* inside = padded + radius_ * lines;
    read_block(view(pass_.from), Block<F>{inside, lines, 1}, length_, lines);
    for (int64_t k = 0; k < 2 * radius_; ++k) {
      F* row = padded + margin_row(k) * lines;
      if (margins_[k] < 0) {
        std::fill_n(row, lines, static_cast<F>(axis_.outside(margins_[k])));
      } else if (lines == 1) {
        *row = inside[margins_[k]];
      } else {
        std::copy_n(inside + margins_[k] * lines, lines, row);
      }
    }
    // The last step reads on, and subnormal numbers there would slow it.
    std::fill_n(padded + (length_ + 2 * radius_) * lines, kStep, 0);

    F* sums = padded + padded_values_;
    const View to = view(pass_.to);
    for (int64_t first = 0, chunk = kChunkValues / lines; first < length_; first += chunk) {
      const int64_t rows = smaller(chunk, length_ - first);
      sum_taps(padded + first * lines, lines, rows * lines, sums);
      if constexpr (std::is_same_v<F, double>) {
        if (rounds_away(pass_.axis, to.dtype)) round_run_away(sums, rows * lines, pass_.axis.carry);
      }
      write_block(Block<F>{sums, lines, 1}, starting_at(to, 0, first, 0), rows, lines);
    }
  }

  __attribute__((noinline)) void sum_taps(const F* from, int64_t pitch, int64_t count,
                                          F* to) const {
    using V = Lanes<F>;
    for (int64_t i = 0; i < count; i += kStep) {
      const auto sums = correlated<kVectors, V>(
          kernel_, radius_, pass_.kernel_parity, [&](int64_t k, int n) GRIDWARP_LAMBDA {
            return load<V>(from + i + k * pitch + n * kLanes<F>);
          });
      GRIDWARP_UNROLL
      for (int n = 0; n < kVectors; ++n) store(to + i + n * kLanes<F>, sums[n]);
    }
  }

  const LinePass& pass_;
  AxisTerms axis_;
  int64_t length_, radius_;
  int64_t width_, across_;  // the lines of a task, and the tasks side by side
  int64_t padded_values_;
  F* kernel_;
  int32_t* margins_;  // what each row before and after the line reads
};

}  // namespace

void correlate(const LinePass& pass, Runtime& runtime) {
  GRIDWARP_PATH("lines: a kernel");
  if (pass.in_double) return Correlator<double>(pass, runtime).run(runtime);
  Correlator<float>(pass, runtime).run(runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
