#include "ops/options.h"

#include <algorithm>
#include <initializer_list>
#include <string>

namespace gridwarp::ops {
namespace {

int position_of(const char* argument, std::string_view given,
                std::initializer_list<std::string_view> names) {
  const auto* found = std::find(names.begin(), names.end(), given);
  TORCH_CHECK_VALUE(found != names.end(), "gridwarp: ", argument, " must be one of '",
                    c10::Join("', '", names), "', but got '", given, "'");
  return static_cast<int>(found - names.begin());
}

template <class Enum>
Enum checked(int64_t value, Enum last) {
  TORCH_CHECK_VALUE(value >= 0 && value <= static_cast<int64_t>(last),
                    "gridwarp: options holds the unknown value ", value);
  return static_cast<Enum>(value);
}

int checked_taps(int64_t taps) {
  TORCH_CHECK_VALUE(taps == 1 || taps == 2 || taps == 4,
                    "gridwarp: options must ask for 1, 2 or 4 taps, but got ", taps);
  return static_cast<int>(taps);
}

void check_length(c10::ArrayRef<int64_t> packed, size_t length) {
  TORCH_CHECK_VALUE(packed.size() == length, "gridwarp: options must have ", length,
                    " entries, but got ", packed.size());
}

template <class... Values>
PackedOptions pack_values(Values... values) {
  return {static_cast<int64_t>(values)...};
}

}  // namespace

PackedOptions Options::pack() const {
  return pack_values(source, taps, align_corners, pixel_units, tensor_order, channels_last,
                     padding[0], padding[1], padding[2], order[0], order[1], order[2], sums_batch);
}

Options Options::unpack(c10::ArrayRef<int64_t> packed) {
  check_length(packed, 13);
  Options options{checked(packed[0], Source::affine),
                  checked_taps(packed[1]),
                  packed[2] != 0,
                  packed[3] != 0,
                  packed[4] != 0,
                  packed[5] != 0};
  for (int a = 0; a < kMaxRank; ++a) {
    options.padding[a] = checked(packed[6 + a], Padding::constant);
    options.order[a] = checked(packed[9 + a], INT32_MAX - 1);
  }
  options.sums_batch = packed[12] != 0;
  return options;
}

const char* Options::coords_name() const {
  if (source == Source::grid) return "grid";
  return source == Source::flow ? "flow" : "theta";
}

PackedOptions ResizeOptions::pack() const {
  return pack_values(taps, coordinate_mode, nearest_mode, adjoint);
}

ResizeOptions ResizeOptions::unpack(c10::ArrayRef<int64_t> packed) {
  check_length(packed, 4);
  return {checked_taps(packed[0]), checked(packed[1], CoordinateMode::align_corners),
          checked(packed[2], NearestMode::round_prefer_ceil), packed[3] != 0};
}

int parse_taps(std::string_view mode) {
  constexpr int kTaps[] = {1, 2, 4, 2, 2, 4, 4};
  return kTaps[position_of(
      "mode", mode,
      {"nearest", "bilinear", "bicubic", "linear", "trilinear", "cubic", "tricubic"})];
}

std::array<Padding, kMaxRank> parse_padding(std::string_view padding_mode, int64_t rank) {
  const int64_t count = std::count(padding_mode.begin(), padding_mode.end(), ',') + 1;
  TORCH_CHECK_VALUE(count == 1 || count == rank,
                    "gridwarp: padding_mode must name one mode, or one "
                    "for each of the ",
                    rank, " spatial axes, but got ", count, ": '", padding_mode, "'");
  std::array<Padding, kMaxRank> padding{};
  for (int64_t a = rank - 1; a >= 0; --a) {
    const size_t comma = padding_mode.find(',');
    padding[a] = static_cast<Padding>(
        position_of("padding_mode", padding_mode.substr(0, comma),
                    {"zeros", "border", "reflection", "circular", "constant"}));
    if (comma != std::string_view::npos) padding_mode.remove_prefix(comma + 1);
  }
  return padding;
}

bool parse_tensor_order(std::string_view indexing) {
  return position_of("indexing", indexing, {"xy", "ij"}) == 1;
}

CoordinateMode parse_coordinate_mode(std::string_view name) {
  return static_cast<CoordinateMode>(
      position_of("coordinate_mode", name, {"asymmetric", "half_pixel", "align_corners"}));
}

NearestMode parse_nearest_mode(std::string_view name) {
  return static_cast<NearestMode>(position_of(
      "nearest_mode", name, {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}));
}

}  // namespace gridwarp::ops
