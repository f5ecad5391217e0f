// A pass along one axis, a batch of lines at a time. The lines are copied into a buffer side by
// side, so that a warp reads adjacent values while each of its threads recurses along a stretch of
// one line. Copying and resampling need no recursion, and have a thread for each element.
#include "core/lines.h"
#include "cuda/line_team.h"
#include "cuda/operators.h"
#include "cuda/plan.h"

namespace gridwarp::cuda {
namespace {

constexpr int kBlockRows = kBlockThreads / kWarpThreads;

template <class F>
struct LineJob {
  LinePass pass;
  Prefilter<F> prefilter;
  AxisTerms terms;
  F* buffer;  // a row for each element, margins included
  int64_t first_line, lines;
  int64_t first_row, rows;  // what a copy moves
  int team_bits;
  bool rounds_away;

  GRIDWARP_DEVICE Bundle<F, F, 1> buffered(int64_t line) const {
    return {reinterpret_cast<Pack<F, 1>*>(buffer + line), lines};
  }
  GRIDWARP_DEVICE int64_t start(const Lines& tensor, int64_t line) const {
    return line_offset(pass, tensor, first_line + line);
  }
  GRIDWARP_DEVICE F read(int64_t index) const {
    return static_cast<F>(read_element(pass.from.data, pass.from.dtype, index));
  }
  GRIDWARP_DEVICE F resampled(int64_t line, int64_t output) const {
    if (pass.kernel != nullptr) {
      const int64_t radius = pass.kernel_width / 2;
      return correlated<1, F>(pass.kernel, radius, pass.kernel_parity, [&](int64_t k, int) {
        const int32_t i = terms.source(output + k - radius);
        return i >= 0 ? buffered(line)[i][0] : static_cast<F>(terms.outside(i));
      })[0];
    }
    F sum = 0;
    const F from_fill = terms.for_each<F>(
        output, [&](int32_t i, F weight) { sum = mul_add(weight, buffered(line)[i][0], sum); });
    return sum + from_fill;
  }

  // A block takes 32 lines and 8 rows, and so whole sectors whichever way the tensor runs.
  int64_t copy_blocks() const { return ceil_div(lines, kWarpThreads) * ceil_div(rows, kBlockRows); }
  template <class Body>
  GRIDWARP_DEVICE void with_own_element(const Body& body) const {
    const auto across = static_cast<unsigned>(ceil_div(lines, kWarpThreads));
    const int64_t line = int64_t{blockIdx.x % across} * kWarpThreads + threadIdx.x % kWarpThreads;
    const int64_t row = int64_t{blockIdx.x / across} * kBlockRows + threadIdx.x / kWarpThreads;
    if (line < lines && row < rows) body(line, row);
  }
};

template <class F>
GRIDWARP_KERNEL read_lines_kernel(const __grid_constant__ LineJob<F> job) {
  job.with_own_element([&](int64_t line, int64_t row) {
    const Lines& from = job.pass.from;
    job.buffered(line)[job.first_row + row] = job.read(job.start(from, line) + row * from.step);
  });
}

// The adjoint of resampling. One thread adds all the terms of a line, so their order is fixed.
template <class F>
GRIDWARP_KERNEL spread_lines_kernel(const __grid_constant__ LineJob<F> job) {
  if (thread_number() >= job.lines) return;
  const auto line = job.buffered(thread_number());
  int64_t index = job.start(job.pass.from, thread_number());
  GRIDWARP_NO_UNROLL
  for (int64_t j = 0; j < job.pass.output_length; ++j, index += job.pass.from.step) {
    const F value = job.read(index);
    job.terms.template for_each<F>(
        j, [&](int32_t i, F weight) { line[i][0] = mul_add(weight, value, line[i][0]); });
  }
}

template <class F>
GRIDWARP_KERNEL prefilter_kernel(const __grid_constant__ LineJob<F> job) {
  __shared__ TeamNotes<F> notes;
  const LineTeam<F> team(job.team_bits, job.lines, job.prefilter.length, notes);
  job.prefilter.apply(job.buffered(smaller(team.line, job.lines - 1)), team);
}

template <class F>
GRIDWARP_KERNEL write_lines_kernel(const __grid_constant__ LineJob<F> job) {
  job.with_own_element([&](int64_t line, int64_t row) {
    const Lines& to = job.pass.to;
    const double value = job.pass.resamples && !job.pass.adjoint
                             ? job.resampled(line, row)
                             : job.buffered(line)[job.first_row + row][0];
    write_element(to.data, to.dtype, job.start(to, line) + row * to.step,
                  job.rounds_away ? round_away(value, job.pass.axis.carry) : value);
  });
}

template <class F>
void pass_in(const LinePass& pass, Runtime& runtime) {
  const int64_t length = pass.axis.size[0];
  const int64_t line_bytes = length * int64_t{sizeof(F)};
  const int64_t lines = line_count(pass);
  const int64_t batch = lines_per_batch(lines, line_bytes);
  LineJob<F> job{pass,
                 Prefilter<F>(pass),
                 AxisTerms(pass),
                 scratch_array<F>(runtime, batch * length),
                 0,
                 0,
                 0,
                 0,
                 team_bits(length),
                 rounds_away(pass.axis, pass.to.dtype)};
  const auto copy = [&](auto kernel, bool is_image) {
    job.first_row = is_image ? pass.axis.margin[0] : 0;
    job.rows = is_image ? length_within_margins(pass.axis, 0) : pass.output_length;
    launch(kernel, job, job.copy_blocks(), 1, runtime);
  };
  for (; job.first_line < lines; job.first_line += batch) {
    job.lines = smaller(batch, lines - job.first_line);
    if (pass.adjoint && pass.resamples) {
      zero(job.buffer, job.lines * line_bytes, runtime);
      launch_over(spread_lines_kernel<F>, job, job.lines, runtime);
    } else {
      copy(read_lines_kernel<F>, !pass.adjoint);
    }
    if (pass.prefilters) launch_over(prefilter_kernel<F>, job, job.lines << job.team_bits, runtime);
    copy(write_lines_kernel<F>, pass.adjoint);
  }
}

}  // namespace

void line_pass(const LinePass& pass, Runtime& runtime) {
  pass.in_double ? pass_in<double>(pass, runtime) : pass_in<float>(pass, runtime);
}

}  // namespace gridwarp::cuda
