// A line runs along the innermost axis. This says which source lines make up each line of the
// result, and shares the lines and their segments among threads.
#pragma once

#include <new>

#include "cpu/plan/threads.h"
#include "cpu/resize/table.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Where a line of the result lies. Stepping to the next needs no division.
struct LineCursor {
  int64_t volume, z, y;
};

template <class F>
class LineSources {
 public:
  LineSources(const Resizing& r, Runtime& runtime)
      : rows(r, 1, runtime),
        planes(r, 2, runtime),
        from_{from_size(r)[1], from_size(r)[2]},
        to_{to_size(r)[1], to_size(r)[2]} {}

  LineCursor at(int64_t line) const {
    return {line / to_.height / to_.depth, line / to_.height % to_.depth, line % to_.height};
  }

  GRIDWARP_INLINE void advance(LineCursor& line) const {
    if (++line.y < to_.height) return;
    line.y = 0;
    if (++line.z < to_.depth) return;
    line.z = 0;
    ++line.volume;
  }

  GRIDWARP_INLINE int64_t first_source(LineCursor line) const {
    return (line.volume * from_.depth + planes[line.z].first) * from_.height + rows[line.y].first;
  }

  // Calls body(source_line, weight) in memory order.
  template <class Body>
  GRIDWARP_INLINE void for_each(LineCursor line, const Body& body) const {
    const Terms<F> across = planes[line.z];
    const Terms<F> down = rows[line.y];
    const int64_t first = first_source(line);
    for (int k = 0; k < across.count; ++k) {
      for (int j = 0; j < down.count; ++j) {
        body(first + k * from_.height + j, across.weights[k] * down.weights[j]);
      }
    }
  }

  Table<F> rows, planes;

 private:
  struct Shape {
    int64_t height, depth;
  };
  Shape from_, to_;
};

inline int64_t source_lines(const Resizing& r) {
  return r.outer * from_size(r)[1] * from_size(r)[2];
}

inline int64_t result_lines(const Resizing& r) { return r.outer * to_size(r)[1] * to_size(r)[2]; }

// The innermost axis, cut so that both sides of a segment have about `values` values per line.
template <class F>
class Segments {
 public:
  Segments(const Resizing& r, int64_t values) : axis(r, 0), adjoint_(r.adjoint) {
    // Neighbours both read the sources where they meet, so few results would waste much.
    constexpr int64_t kLeastResults = 8;
    constexpr int64_t kMostValues = 65536;
    const int64_t size = to_size(r)[0];
    const auto results_in = [&](int64_t room) {
      return room / r.inner * size / larger(size, from_size(r)[0]);
    };
    const int64_t least = clamp<int64_t>(results_in(kMostValues), 1, kLeastResults);
    length_ = ceil_div(size, ceil_div(size, larger(results_in(values), least)));
    count = ceil_div(size, length_);
    longest = (*this)[0];
    for (int64_t number = 1; number < count; ++number) {
      longest.sources.count = larger(longest.sources.count, (*this)[number].sources.count);
    }
  }

  Segment operator[](int64_t number) const { return segment_of(axis, adjoint_, number, length_); }

  AxisWeights<F> axis;
  int64_t count;
  Segment longest;  // only its counts mean anything

 private:
  bool adjoint_;
  int64_t length_;
};

// One T for each thread that the work is worth. They live in scratch memory.
template <class T>
class Workers {
  static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 64);

 public:
  // Each is made from the arguments and the runtime.
  Workers(const Resizing& r, Runtime& runtime, const auto&... arguments)
      : runtime_(runtime),
        count_(workers_for(
            runtime,
            (result_lines(r) * to_size(r)[0] + source_lines(r) * from_size(r)[0]) * r.inner / 4)),
        each_(scratch_array<T>(runtime, count_)) {
    for (int w = 0; w < count_; ++w) new (each_ + w) T(arguments..., runtime);
  }

  // Calls body(T&, range) for ranges that cover [0, tasks).
  template <class Body>
  void share(int64_t tasks, const Body& body) const {
    parallel_ranges_by_worker(runtime_, count_, tasks,
                              [&](Range range, int64_t worker) { body(each_[worker], range); });
  }

  // Calls body(T&, segment, lines) for every segment of every line. Ranges of lines are multiples
  // of `group` where that leaves work for every thread.
  template <class Body>
  void share_lines(int64_t segments, int64_t lines, int64_t group, const Body& body) const {
    const int64_t block = smaller(group, ceil_div(lines, ceil_div(count_, segments)));
    const int64_t blocks = ceil_div(lines, block);
    share(segments * blocks, [&](T& worker, Range tasks) {
      for (int64_t segment = tasks.begin / blocks; segment * blocks < tasks.end; ++segment) {
        const int64_t first = larger<int64_t>(tasks.begin - segment * blocks, 0);
        body(worker, segment,
             Range{first * block, smaller((tasks.end - segment * blocks) * block, lines)});
      }
    });
  }

 private:
  Runtime& runtime_;
  int count_;
  T* each_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
