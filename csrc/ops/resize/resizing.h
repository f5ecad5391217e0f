// What the primitives _resize and _resize_argmax have in common.
#pragma once

#include "ops/common/primitives.h"

namespace gridwarp::ops {

inline bool resizes_channels_last(const Tensor& input) {
  return input.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

// F.interpolate's options and cubic coefficient.
ParsedResize parse_interpolate(std::string_view mode, std::optional<bool> align_corners,
                               bool antialias);
inline double interpolate_cubic(bool antialias) { return antialias ? -0.5 : -0.75; }

void check_resize(const Tensor& input, Sizes size, const ParsedResize& options,
                  Constants constants);

// The back end's call, without its two pointers. `size` is the result's spatial size.
Resizing resizing_of(const Tensor& input, at::IntArrayRef size, const ParsedResize& options,
                     Constants constants);

// The input, or a copy of it, without gaps and in the memory format of its result.
Tensor dense_for_resizing(const Tensor& input);

// The input, in the dtype that F.interpolate's would have under autocast.
Tensor autocast_resized(const Tensor& input);

}  // namespace gridwarp::ops
