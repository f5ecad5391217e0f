// A pass along one axis. A task copies some neighbouring lines into a buffer, side by side, so that
// vectors run across the lines while the recursion runs along them.
#include <algorithm>
#include <span>

#include "core/lines.h"
#include "cpu/operators.h"
#include "cpu/plan/threads.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

constexpr int kVectorsPerBundle = 4;
constexpr int64_t kBufferBytes = 256 << 10;  // well within the second-level cache
constexpr int64_t kLongestRunBytes = 1024;   // enough for the hardware to prefetch
constexpr int64_t kChunkBytes = 32 << 10;

// Puts first the axis whose lines go side by side. At best it is contiguous in one of the tensors.
LinePass with_lane_axis_first(LinePass pass) {
  const auto cost = [&](int a) {
    const int64_t stride = smaller(std::abs(pass.from.stride[a]), std::abs(pass.to.stride[a]));
    return std::pair{-smaller<int64_t>(pass.count[a], 8), stride};
  };
  int best = 0;
  for (int a = 1; a < pass.axes; ++a) best = cost(a) < cost(best) ? a : best;
  for (int64_t* values : {pass.count, pass.from.stride, pass.to.stride}) {
    std::rotate(values, values + best, values + best + 1);
  }
  return pass;
}

template <class F>
struct Term {
  int32_t index;
  F weight;
};

// One output in the table of an axis.
template <class F>
struct TableRow {
  std::span<Term<F>> terms;
  F from_fill;
};

template <class F>
__attribute__((noinline)) TableRow<F> table_row(const AxisTerms& axis, int64_t output,
                                                Term<F>* room) {
  Term<F>* end = room;
  const F from_fill = axis.for_each<F>(output, [&](int32_t i, F weight) { *end++ = {i, weight}; });
  return {{room, end}, from_fill};
}

template <class F, class V, int N>
class LineWorker {
  using Line = Bundle<F, V, N>;
  static constexpr int64_t kBundleLines = int64_t{kCountIn<V>} * N;

 public:
  LineWorker(const LinePass& pass, int workers, Runtime& runtime)
      : pass_(pass), prefilter_(pass), axis_(pass), length_(pass.axis.size[0]) {
    // With few lines, a table would be larger than the data.
    if (pass.skips_unread || (pass.resamples && line_count(pass) >= 8 + 4 * axis_.width())) {
      GRIDWARP_PATH("lines: a table of terms");
      table_ = scratch_array<TableRow<F>>(runtime, pass.output_length);
      auto* room = scratch_array<Term<F>>(runtime, pass.output_length * axis_.width());
      for (int64_t j = 0; j < pass.output_length; ++j)
        table_[j] = table_row(axis_, j, room + j * axis_.width());
    }
    if (pass.skips_unread) keep_only_read_elements(runtime);
    if (Vector<V> && (pass.from.stride[0] == 1 || pass.to.stride[0] == 1)) {
      const int64_t most = smaller(kBufferBytes / length_, kLongestRunBytes) / int64_t{sizeof(F)};
      const int64_t even =
          ceil_div(pass.count[0], ceil_div(pass.count[0], larger<int64_t>(most, 1)));
      width_ = ceil_div(even, kBundleLines) * kBundleLines;
    }
    // The gap keeps the rows of one bundle out of each other's cache sets.
    pitch_ = width_ > kBundleLines ? width_ + kFloatsPerCacheLine : width_;
    chunk_ = smaller(pass.output_length, larger<int64_t>(kChunkBytes / sizeof(F) / pitch_, 4));
    // With room for a last partial vector, and after that for the terms of one output.
    const auto in_cache_lines = [](int64_t count) {
      return ceil_div(count, kFloatsPerCacheLine) * kFloatsPerCacheLine;
    };
    values_ = in_cache_lines((length_ + chunk_) * pitch_) + kFloatsPerCacheLine;
    per_worker_ = values_ + in_cache_lines(axis_.width() * sizeof(Term<F>) / sizeof(F));
    buffers_ = scratch_array<F>(runtime, workers * per_worker_);
  }

  int64_t tasks() const { return tasks_across() * (line_count(pass_) / pass_.count[0]); }

  void run(Range tasks, int64_t worker) const {
    F* buffer = buffers_ + worker * per_worker_;
    // Spare lanes are worked on too, and must not hold subnormal numbers.
    if (Vector<V>) memset(buffer, 0, per_worker_ * sizeof(F));
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t first = task % tasks_across() * width_;
      const auto view = [&](const Lines& lines) {
        const View all{lines.data, lines.dtype, 1, lines.step, lines.stride[0]};
        return starting_at(all, line_offset(pass_, lines, task / tasks_across(), 1), 0, first);
      };
      run_task({view(pass_.from), view(pass_.to), smaller(width_, pass_.count[0] - first), buffer});
    }
  }

 private:
  // The elements of a line are the views' channels, and the lines their points.
  struct Task {
    View from, to;
    int64_t lines;
    F* buffer;  // a row for each element, and then those of a chunk of the resampled lines
  };

  // The buffer then has a row for each element that the table reads, and the table counts those.
  void keep_only_read_elements(Runtime& runtime) {
    const std::span table(table_, pass_.output_length);
    int32_t* end = kept_ = scratch_array<int32_t>(runtime, pass_.output_length * axis_.width() + 1);
    *end++ = 0;  // so that there is a row even if every tap is dropped
    for (const auto& output : table)
      end = std::ranges::transform(output.terms, end, &Term<F>::index).out;
    std::sort(kept_, end);
    end = std::unique(kept_, end);
    length_ = end - kept_;
    for (const auto& output : table) {
      for (auto& [i, weight] : output.terms) {
        i = static_cast<int32_t>(std::lower_bound(kept_, end, i) - kept_);
      }
    }
  }

  int64_t tasks_across() const { return ceil_div(pass_.count[0], width_); }
  F* row(const Task& task, int64_t i) const { return task.buffer + i * pitch_; }
  Line bundle(const Task& task, int64_t first_row, int64_t first_line) const {
    return {reinterpret_cast<Line::Values*>(row(task, first_row) + first_line), pitch_};
  }

  void read(const Task& task, int64_t element, int64_t first_row, int64_t rows) const {
    const View from = starting_at(task.from, 0, element, 0);
    const Block<F> to{row(task, first_row), pitch_, 1};
    if (!pass_.axis.swaps_bytes) return read_block(from, to, rows, task.lines);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t line = 0; line < task.lines; ++line) {
        *to.at(i, line) =
            static_cast<F>(read_swapped(from.data, from.dtype, index_of(from, 0, i, line)));
      }
    }
  }

  void read_kept(const Task& task) const {
    for (int64_t begin = 0, end = 1; begin < length_; begin = end++) {
      while (end < length_ && kept_[end] == kept_[end - 1] + 1) ++end;
      read(task, kept_[begin], begin, end - begin);
    }
  }

  void write(const Task& task, int64_t element, int64_t first_row, int64_t rows) const {
    if constexpr (std::is_same_v<F, double>) {
      if (rounds_away(pass_.axis, task.to.dtype)) {
        round_run_away(row(task, first_row), rows * pitch_, pass_.axis.carry);
      }
    }
    write_block<F>({row(task, first_row), pitch_, 1}, starting_at(task.to, 0, element, 0), rows,
                   task.lines);
  }

  void run_task(const Task& task) const {
    const int64_t margin = pass_.axis.margin[0];
    if (kept_ != nullptr) {
      read_kept(task);
    } else if (!pass_.adjoint) {
      read(task, 0, margin, length_ - 2 * margin);
    } else if (pass_.resamples) {
      memset(task.buffer, 0, length_ * pitch_ * sizeof(F));
      resample(task);
    } else {
      read(task, 0, 0, length_);
    }
    for (int64_t i = 0; pass_.prefilters && i < task.lines; i += kBundleLines) {
      prefilter_.apply(bundle(task, 0, i), TeamOfOne{0, prefilter_.length});
    }
    if (pass_.adjoint) return write(task, 0, margin, length_ - 2 * margin);
    pass_.resamples ? resample(task) : write(task, 0, 0, length_);
  }

  // Between the buffer and the resampled lines, in either direction.
  void resample(const Task& task) const {
    auto* room = reinterpret_cast<Term<F>*>(task.buffer + values_);
    for (int64_t first = 0; first < pass_.output_length; first += chunk_) {
      const int64_t rows = smaller(chunk_, pass_.output_length - first);
      if (pass_.adjoint) read(task, first, length_, rows);
      for (int64_t j = 0; j < rows; ++j) {
        const auto [terms, from_fill] =
            table_ != nullptr ? table_[first + j] : table_row(axis_, first + j, room);
        for (int64_t i = 0; i < task.lines; i += kBundleLines) {
          const Line line = bundle(task, 0, i);
          auto& element = bundle(task, length_, i)[j];
          if (pass_.adjoint) {
            const auto values = element;
            for (const auto& [k, weight] : terms)
              line[k] = Line::add_scaled(weight, values, line[k]);
          } else {
            auto sum = Line::all(from_fill);
            for (const auto& [k, weight] : terms) sum = Line::add_scaled(weight, line[k], sum);
            element = sum;
          }
        }
      }
      if (!pass_.adjoint) write(task, first, length_, rows);
    }
  }

  const LinePass& pass_;
  Prefilter<F> prefilter_;
  AxisTerms axis_;
  int64_t length_;                // with the margins
  int64_t width_ = kBundleLines;  // the lines of a task
  int64_t pitch_, chunk_, values_, per_worker_;
  F* buffers_;
  TableRow<F>* table_ = nullptr;
  int32_t* kept_ = nullptr;
};

template <class F, class V, int N>
void run_tasks(const LinePass& pass, int workers, Runtime& runtime) {
  const LineWorker<F, V, N> worker(pass, workers, runtime);
  parallel_ranges_by_worker(runtime, workers, worker.tasks(),
                            [&](Range tasks, int64_t number) { worker.run(tasks, number); });
}

template <class F>
void pass_in(const LinePass& pass, Runtime& runtime) {
  const int64_t lines = line_count(pass);
  const int64_t rows = pass.skips_unread
                           ? smaller(pass.axis.size[0], pass.output_length * pass.axis.filter.taps)
                           : pass.axis.size[0];
  const int64_t length = larger(rows, pass.output_length);
  const int workers =
      static_cast<int>(smaller<int64_t>(workers_for(runtime, lines * length), lines));
  // The buffers of a few long lines must not outgrow the data.
  constexpr int64_t kBundleLines = int64_t{kLanes<F>} * kVectorsPerBundle;
  const bool fits = rows * kBundleLines * int64_t{sizeof(F)} <= kBufferBytes ||
                    lines >= 2 * kBundleLines * workers;
  if (pass.count[0] >= kVectorsPerBundle && fits) {
    GRIDWARP_PATH("lines: side by side");
    return run_tasks<F, Lanes<F>, kVectorsPerBundle>(pass, workers, runtime);
  }
  GRIDWARP_PATH("lines: one at a time");
  run_tasks<F, F, 1>(pass, workers, runtime);
}

}  // namespace

void line_pass(const LinePass& pass, Runtime& runtime) {
  assert(is_valid(pass));
  if (pass.kernel != nullptr && !pass.adjoint) return correlate(pass, runtime);
  const LinePass ordered = with_lane_axis_first(pass);
  pass.in_double ? pass_in<double>(ordered, runtime) : pass_in<float>(ordered, runtime);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
