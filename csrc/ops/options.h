// Options as names, as structs, and as the lists of numbers that the primitives take.
//
// Exported programs store those lists, so an entry keeps its place and meaning, and a new one is
// appended with a default for when it is missing.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <array>
#include <string_view>

#include "core/problem.h"

namespace gridwarp::ops {

using PackedOptions = c10::SmallVector<int64_t, 13>;

// Per-axis entries run from the innermost axis.
struct Options {
  Source source = Source::grid;  // `affine` stands for any matrix; its shape tells the rest
  int taps = 2;
  bool align_corners = false;
  bool pixel_units = false;
  bool tensor_order = false;
  bool channels_last = false;
  std::array<Padding, kMaxRank> padding{};
  std::array<int, kMaxRank> order{};
  bool sums_batch = false;  // splat adds all items into one

  PackedOptions pack() const;
  static Options unpack(c10::ArrayRef<int64_t> packed);
  // The name of the argument that holds the coordinates.
  const char* coords_name() const;
};

struct ResizeOptions {
  int taps = 1;
  CoordinateMode coordinate_mode = CoordinateMode::asymmetric;
  NearestMode nearest_mode = NearestMode::floor;
  bool adjoint = false;

  PackedOptions pack() const;
  static ResizeOptions unpack(c10::ArrayRef<int64_t> packed);
};

// Each raises ValueError for an unknown name.
int parse_taps(std::string_view mode);
std::array<Padding, kMaxRank> parse_padding(std::string_view padding_mode, int64_t rank);
bool parse_tensor_order(std::string_view indexing);
CoordinateMode parse_coordinate_mode(std::string_view name);
NearestMode parse_nearest_mode(std::string_view name);

}  // namespace gridwarp::ops
