// Options as names, as structs, and as the lists of numbers that the primitives take.
//
// Exported programs store those lists, so an entry keeps its place and meaning, and a new one is
// appended with a default for when it is missing.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>
#include <gridwarp/gridwarp.h>

#include <array>
#include <optional>
#include <string_view>

#include "core/problem.h"

namespace gridwarp::ops {

using PackedOptions = c10::SmallVector<int64_t, 32>;

// What both _sample and _separable can do on the way in and out.
struct Conversions {
  bool channels_last = false;
  std::optional<at::ScalarType> result_type;  // by default the input's
  // Bit a: the input runs backwards along spatial axis a, counted from the innermost. NumPy's
  // arrays can do that, and tensors cannot.
  int64_t flips = 0;
};

// Every option of sampling. The back ends get the first two bases as they are. A `source` of
// `affine` stands for any matrix here, as its shape tells the rest.
struct ParsedSampling : Convention, Interpolation, Conversions {
  bool sums_batch = false;       // splat adds all items into one
  bool has_margins = false;      // the image has those that a prefilter adds
  bool planar_gradient = false;  // the input's gradient is contiguous, whatever the input
};

struct ParsedResize : ResizeMethod {
  bool prefilters = false;
  bool as_torch = false;         // nearest finds its pixels as F.interpolate does
  bool spaces_by_sizes = false;  // the scale factors give only the size
  int former_kernel = 0;  // programs of format 2 store lanczos and area as linear with 1 or 2 here
  bool byte_weights = false;  // uint8 images get the bits of F.interpolate
};

struct ParsedSeparable : Conversions {
  Filter filter = kFilters[0];
  bool prefilters = false;
  bool align_corners = false;
  bool as_scipy = false;  // as in Interpolation
  bool adjoint = false;
  bool swaps_bytes = false;  // as in Interpolation
  // The result is a slab of a larger one: along this spatial axis it starts at `first_output`.
  int64_t cut_axis = -1, first_output = 0;
  bool has_odd_kernel = false;  // as_scipy takes a kernel of _correlate to be even, or else odd
};

// The modes and paddings of F.grid_sample, in the order of stock's numbers.
constexpr std::array kStockFilters{filter_named("linear"), filter_named("nearest"),
                                   filter_named("cubic")};
constexpr std::array kStockPaddings{padding_named("zeros"), padding_named("border"),
                                    padding_named("reflection")};

// The name of the argument that holds the coordinates.
const char* coords_name(Source source);

// These raise ValueError for an unknown name or number.
ParsedSampling parse_sampling(const SampleOptions& given, Source source, int64_t rank);
ParsedResize parse_resize(std::string_view mode, std::string_view coordinate_mode,
                          std::string_view nearest_mode, bool prefilter);
Filter parse_filter(std::string_view mode);
Padding padding_with_code(int64_t code);
ParsedSampling unpack_sampling(c10::ArrayRef<int64_t> packed);
ParsedResize unpack_resize(c10::ArrayRef<int64_t> packed);
ParsedSeparable unpack_separable(c10::ArrayRef<int64_t> packed);

PackedOptions pack(ParsedSampling options);
PackedOptions pack(ParsedResize options);
PackedOptions pack(ParsedSeparable options);

}  // namespace gridwarp::ops
