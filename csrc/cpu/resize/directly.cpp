// Value by value, where blending's buffers would not pay: a few lines, such as sound, lines of
// which little is read, and the adjoint of a nearest shrink. The sums are the same as blending's.
#include <algorithm>

#include "cpu/resize/columns.h"
#include "cpu/resize/lines.h"
#include "cpu/resize/strategies.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// One per thread. S is the type of the data, and F that of the weights.
template <int T, class S, class F>
class alignas(kCacheLine) LineResizer {
 public:
  LineResizer(const Resizing& r, const LineSources<float>& sources, const Segments<F>& segments,
              Runtime& runtime)
      : r_(r),
        sources_(sources),
        segments_(segments),
        columns_(r, (r.adjoint ? segments.longest.sources : segments.longest.results).count,
                 runtime) {}

  void resize(int64_t number, Range lines) {
    if (std::exchange(number_, number) != number) {
      segment_ = segments_[number];
      columns_.fill(segments_.axis, r_.adjoint ? segment_.sources : segment_.results,
                    r_.adjoint ? segment_.results : segment_.sources);
    }
    const int64_t from_line = from_size(r_)[0] * r_.inner;
    const int64_t to_line = to_size(r_)[0] * r_.inner;
    const S* from = static_cast<const S*>(r_.from) + segment_.sources.first * r_.inner;
    S* to = static_cast<S*>(r_.to) + lines.begin * to_line + segment_.results.first * r_.inner;
    const int64_t length = segment_.results.count * r_.inner;
    // Short lines are cleared many at a time.
    const int64_t step = length == to_line ? ceil_div(2048, length) : 1;
    LineCursor line = sources_.at(lines.begin);
    for (int64_t first = lines.begin; first < lines.end; first += step) {
      const int64_t count = smaller(step, lines.end - first);
      if (r_.adjoint) memset(to, 0, count * length * sizeof(S));
      for (int64_t i = 0; i < count; ++i, sources_.advance(line), to += to_line) {
        sources_.for_each(line, [&](int64_t source, float) GRIDWARP_LAMBDA {
          r_.adjoint ? scatter(from + source * from_line, to)
                     : gather(from + source * from_line, to);
        });
      }
    }
  }

 private:
  __attribute__((noinline)) void gather(const S* from, S* to) const {
    if constexpr (T > 1) {
      columns_.for_each([&](int64_t j, int64_t first, int count, const auto& weight)
                            GRIDWARP_LAMBDA {
                              F sum = 0;
                              GRIDWARP_UNROLL
                              for (int k = 0; k < count; ++k)
                                sum = mul_add(weight(k), from[first + k], sum);
                              to[j] = sum;
                            });
    }
  }

  __attribute__((noinline)) void scatter(const S* from, S* to) const {
    if (const int64_t inner = r_.inner; T == 1 && inner > 1) {
      return columns_.for_each([&](int64_t j, int64_t first, int, const auto&) GRIDWARP_LAMBDA {
        add_pixel(from + j * inner, inner, to + first * inner);
      });
    }
    columns_.for_each([&](int64_t j, int64_t first, int count, const auto& weight) GRIDWARP_LAMBDA {
      const S value = from[j];
      if constexpr (T == 1) {
        to[first] += value;
      } else {
        GRIDWARP_UNROLL
        for (int k = 0; k < count; ++k) to[first + k] = mul_add(weight(k), value, to[first + k]);
      }
    });
  }

  static GRIDWARP_INLINE void add_pixel(const S* from, int64_t channels, S* to) {
    using V = Register<S>;
    int64_t c = 0;
    for (; c + kWidth<V> <= channels; c += kWidth<V>) {
      store_lanes(to + c, load_bytes<V>(to + c) + load_bytes<V>(from + c));
    }
    for (; c < channels; ++c) to[c] += from[c];
  }

  const Resizing& r_;
  const LineSources<float>& sources_;
  const Segments<F>& segments_;
  Columns<T, F> columns_;
  int64_t number_ = -1;
  Segment segment_{};
};

template <int T, class S, class F>
void resize_lines(const Resizing& r, Runtime& runtime) {
  // The columns of a segment stay in the first-level cache, unless a shrink leaves them few.
  constexpr int64_t kOutputs = 2048;
  const int64_t shrink = larger<int64_t>(r.input_size[0] / r.output_size[0], 1);
  const LineSources<float> sources(r, runtime);
  const Segments<F> segments(r, kOutputs * r.inner * smaller<int64_t>(shrink, 32));
  Workers<LineResizer<T, S, F>>(r, runtime, r, sources, segments)
      .share_lines(
          segments.count, result_lines(r), 1,
          [](auto& resizer, int64_t segment, Range lines) { resizer.resize(segment, lines); });
}

template <class F>
void resize_floats(const Resizing& r, Runtime& runtime) {
  with_constant<1, 2, 4>("tap count", r.filter.taps,
                         [&]<int T>(Constant<T>) { resize_lines<T, F, F>(r, runtime); });
}

}  // namespace

bool is_faster_directly(const Resizing& r) {
  constexpr int64_t kSparse = 8;
  const bool has_own_sums = r.dtype == (sums_in_double(r) ? DType::f64 : DType::f32);
  if (!has_own_sums || !is_plain(r) || copies_axis(r, 0)) return false;
  const bool is_line = r.rank == 1 && r.inner == 1;
  if (is_line && (r.outer <= 4 || r.input_size[0] >= kSparse * r.output_size[0])) return true;
  // The gradient of a shrink is mostly zeros. Very short lines are better bundled.
  return r.filter.taps == 1 && r.output_size[0] < r.input_size[0] && r.input_size[0] * r.inner >= 8;
}

void resize_directly(const Resizing& r, Runtime& runtime) {
  GRIDWARP_PATH("resize: value by value");
  if (r.dtype == DType::f32) return resize_floats<float>(r, runtime);
  if (r.dtype == DType::f64) return resize_floats<double>(r, runtime);
  GRIDWARP_PATH("resize: sum integers");
  with_bits(r.dtype, [&]<class Bits>(Bits) { resize_lines<1, Bits, float>(r, runtime); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
