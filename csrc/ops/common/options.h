// Options as names, as structs, and as the lists of numbers that the primitives take.
//
// Exported programs store those lists, so an entry keeps its place and meaning, and a new one is
// appended with a default for when it is missing.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>
#include <gridwarp/gridwarp.h>

#include <string_view>

#include "core/problem.h"

namespace gridwarp::ops {

using PackedOptions = c10::SmallVector<int64_t, 16>;

// Every option of sampling. The back ends get the two bases as they are. A `source` of `affine`
// stands for any matrix here, as its shape tells the rest.
struct Options : Convention, Interpolation {
  bool channels_last = false;
  bool sums_batch = false;  // splat adds all items into one
};

// The name of the argument that holds the coordinates.
const char* coords_name(Source source);

// These raise ValueError for an unknown name or number.
Options parse_options(const SampleOptions& given, Source source, int64_t rank);
ResizeOptions parse_resize_options(std::string_view mode, std::string_view coordinate_mode,
                                   std::string_view nearest_mode, bool prefilter);
Options unpack_options(c10::ArrayRef<int64_t> packed);
ResizeOptions unpack_resize_options(c10::ArrayRef<int64_t> packed);

PackedOptions pack(Options options);
PackedOptions pack(ResizeOptions options);

}  // namespace gridwarp::ops
