// Copies the part of a patch that lies in the image as blocks, and pads the rest value by value.
#include "cpu/antialias/patch.h"

#include <algorithm>

#include "core/paths.h"
#include "cpu/simd/memory.h"
#include "cpu/tile/block.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <class F>
void Patch<F>::reshape(const Box& box, int count) {
  box_ = box;
  channels = count;
  row_stride = box.size[0];
  slice_stride = row_stride * box.size[1];
  plane_stride = box.volume();
  std::fill_n(plane(count), kLanes<F>, 0);
}

template <class F>
void Patch<F>::clear(const Box& box, int count) {
  reshape(box, count);
  std::fill(plane(0), plane(count), 0);
}

template <class F>
Box Patch<F>::inside() const {
  Box part{};
  for (int a = 0; a < kMaxRank; ++a) {
    const int64_t end = box_.first[a] + box_.size[a];
    part.first[a] = clamp<int64_t>(0, box_.first[a], end);
    part.size[a] = clamp(warp_.axes[a].size, part.first[a], end) - part.first[a];
  }
  return part;
}

template <class F>
bool Patch<F>::touches(const Box& box, int axis, Range band) const {
  for (int64_t i = 0; i < box.size[axis]; ++i) {
    const int64_t source = warp_.axes[axis].pixel_of(box.first[axis] + i);
    if (source >= band.begin && source < band.end) return true;
  }
  return false;
}

template <class F>
void Patch<F>::read_inside(const Image& image, const Box& part) {
  const int64_t* stride = image.stride;
  const bool has_dense_pixels = channels > 1 && image.channel_stride == 1 && stride[0] == channels;
  if (has_dense_pixels && part.volume() < plane_stride)
    std::fill_n(pixels_, channels * plane_stride, 0);
  for (int64_t z = part.first[2]; z < part.first[2] + part.size[2]; ++z) {
    const View whole{image.data, image.dtype, stride[2], stride[1], stride[0]};
    // read_block() copies channels of points, so the rows pose as channels.
    const View rows = starting_at(whole, z, part.first[1], part.first[0]);
    const int64_t at = (z - box_.first[2]) * slice_stride +
                       (part.first[1] - box_.first[1]) * row_stride + part.first[0] - box_.first[0];
    if (has_dense_pixels) {
      GRIDWARP_PATH("antialias: read dense pixels");
      read_block({rows.data, rows.dtype, 0, stride[1], 1},
                 Block<F>{pixels_ + at * channels, row_stride * channels, 1}, part.size[1],
                 part.size[0] * channels);
      continue;
    }
    // Here the rows pose as items, and the channels are the image's.
    const View lines{rows.data, rows.dtype, stride[1], image.channel_stride, stride[0]};
    if (image.channel_stride == 1 && channels == kChannelsAtOnce) {
      GRIDWARP_PATH("antialias: read parts of pixels");
      for (int64_t y = 0; y < part.size[1]; ++y) {
        read_block(starting_at(lines, y, 0, 0),
                   Block<F>{plane(0) + at + y * row_stride, plane_stride, 1}, channels,
                   part.size[0]);
      }
      continue;
    }
    GRIDWARP_PATH("antialias: read planes");
    for (int c = 0; c < channels; ++c) {
      read_block({starting_at(lines, 0, c, 0).data, rows.dtype, 0, stride[1], stride[0]},
                 Block<F>{plane(c) + at, row_stride, 1}, part.size[1], part.size[0]);
    }
  }
  if (has_dense_pixels) {
    read_block(view_of(Block<F>{pixels_, 1, channels}), Block<F>{plane(0), plane_stride, 1},
               channels, plane_stride);
  }
}

template <class F>
template <class Body>
void Patch<F>::for_rows(const Box& part, const Body& body) const {
  const auto crosses = [&](int a, int64_t i) {
    return i >= part.first[a] && i < part.first[a] + part.size[a];
  };
  int64_t at = 0;
  for (int64_t z = box_.first[2]; z < box_.first[2] + box_.size[2]; ++z) {
    for (int64_t y = box_.first[1]; y < box_.first[1] + box_.size[1]; ++y, at += row_stride) {
      body(at, warp_.axes[1].pixel_of(y), warp_.axes[2].pixel_of(z),
           crosses(1, y) && crosses(2, z));
    }
  }
}

template <class F>
void Patch<F>::pad(const Image& image, const Box& part, const Pack<F, kChannelsAtOnce>& fill) {
  GRIDWARP_PATH("antialias: pad");
  const WindowAxis& columns = warp_.axes[0];
  const int64_t before = part.first[0] - box_.first[0];
  const Range stretches[] = {
      {0, before}, {before, before + part.size[0]}, {before + part.size[0], row_stride}};
  for_rows(part, [&](int64_t at, int64_t y, int64_t z, bool is_partly_read) {
    for (const Range& stretch : stretches) {
      if (length_of(stretch) == 0 || (is_partly_read && &stretch == stretches + 1)) continue;
      // Whether a tap reads a pixel is the same all along a stretch.
      const int64_t least = smaller(columns.pixel_of(box_.first[0] + stretch.begin), smaller(y, z));
      for (int c = 0; least < 0 && c < channels; ++c) {
        std::fill_n(plane(c) + at + stretch.begin, length_of(stretch),
                    least == kReadsFill ? fill[c] : 0);
      }
      if (least < 0) continue;
      with_element(image.dtype, [&]<class S>(S) {
        const S* row =
            static_cast<const S*>(image.data) + y * image.stride[1] + z * image.stride[2];
        for (int64_t x = stretch.begin; x < stretch.end; ++x) {
          const S* pixel = row + columns.pixel_of(box_.first[0] + x) * image.stride[0];
          for (int c = 0; c < channels; ++c)
            plane(c)[at + x] = widen<F>(pixel[c * image.channel_stride]);
        }
      });
    }
  });
}

template <class F>
void Patch<F>::read(const Box& box, const Image& image, int count,
                    const Pack<F, kChannelsAtOnce>& fill) {
  reshape(box, count);
  const Box part = inside();
  if (part.volume() > 0) read_inside(image, part);
  if (part.volume() < plane_stride) pad(image, part, fill);
}

template <class F>
void Patch<F>::add_to(const Image& image, int axis, Range band) const {
  using V = Lanes<F>;
  const Box part = inside();
  const int64_t before = part.first[0] - box_.first[0];
  const int64_t in_vectors = image.stride[0] == 1 ? part.size[0] / kLanes<F> * kLanes<F> : 0;
  for_rows(part, [&](int64_t at, int64_t y, int64_t z, bool) {
    const int64_t outer = axis == 1 ? y : z;
    if (y < 0 || z < 0 || outer < band.begin || outer >= band.end) return;
    F* row = static_cast<F*>(image.data) + y * image.stride[1] + z * image.stride[2];
    const auto add_each = [&](int64_t begin, int64_t end) {
      for (int64_t x = begin; x < end; ++x) {
        const int64_t source = warp_.axes[0].pixel_of(box_.first[0] + x);
        for (int c = 0; source >= 0 && c < channels; ++c) {
          row[source * image.stride[0] + c * image.channel_stride] += plane(c)[at + x];
        }
      }
    };
    add_each(0, before);
    for (int c = 0; c < channels; ++c) {
      for (int64_t x = 0; x < in_vectors; x += kLanes<F>) {
        F* sums = row + c * image.channel_stride + part.first[0] + x;
        store(sums, load<V>(sums) + load<V>(plane(c) + at + before + x));
      }
    }
    add_each(before + in_vectors, row_stride);
  });
}

template class Patch<float>;
template class Patch<double>;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
