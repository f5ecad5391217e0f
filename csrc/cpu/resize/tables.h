// The tables of every axis, and which source lines make up each line of the result. A line runs
// along the innermost axis.
#pragma once

#include "core/resize.h"
#include "cpu/plan/threads.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class F>
class ResizePlan {
 public:
  ResizePlan(const Resizing& r, Runtime& runtime)
      : resizing(r), from_line(from_size(r)[0] * r.inner), to_line(to_size(r)[0] * r.inner) {
    for (int a = 0; a < kMaxRank; ++a) {
      tables[a] = resize_table_of<F>(r, a, runtime, [](auto table, auto axis, int64_t count) {
        for (int64_t i = 0; i < count; ++i) table.fill(axis, i);
      });
    }
    const int64_t from_lines = r.outer * from_size(r)[1] * from_size(r)[2];
    workers = workers_for(runtime, (lines() * to_line + from_lines * from_line) / 4);
  }

  int64_t lines() const { return resizing.outer * to_size(resizing)[1] * to_size(resizing)[2]; }

  template <class S>
  const S* source_line(int64_t number) const {
    if (image == nullptr) return static_cast<const S*>(resizing.from) + number * from_line;
    const int64_t* size = resizing.input_size;
    const int64_t plane = number / size[1] / size[2];
    return static_cast<const S*>(image->data) +
           index_of(*image, plane / planes_per_item, plane % planes_per_item) +
           number / size[1] % size[2] * image->stride[2] + number % size[1] * image->stride[1];
  }

  // Calls body(source_line, weight) for the lines that make up `line`, in memory order.
  template <class Body>
  void for_sources(int64_t line, const Body& body) const {
    const int64_t* from = from_size(resizing);
    const int64_t* to = to_size(resizing);
    const int64_t y = line % to[1];
    const int64_t z = line / to[1] % to[2];
    const int64_t volume = line / to[1] / to[2];
    const Run rows = tables[1].runs[y];
    const Run planes = tables[2].runs[z];
    for (int k = 0; k < planes.count; ++k) {
      for (int j = 0; j < rows.count; ++j) {
        body((volume * from[2] + planes.first + k) * from[1] + rows.first + j,
             tables[2].weight(z, k) * tables[1].weight(y, j));
      }
    }
  }

  // Calls body(worker, lines) once per thread.
  template <class Body>
  void for_workers(Runtime& runtime, const Body& body) const {
    parallel_ranges(runtime, workers, workers, [&](Range range) {
      for (int64_t w = range.begin; w < range.end; ++w) body(w, share(lines(), w, workers));
    });
  }

  const Resizing& resizing;
  int64_t from_line, to_line;  // in elements
  ResizeTable<F> tables[kMaxRank];
  int workers;
  // Takes the place of `from` where the source lines are not evenly spaced.
  const Image* image = nullptr;
  int64_t planes_per_item = 1;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
