// Parses names by the tables of csrc/core, and lists the entries of the packed options.
#include "ops/common/options.h"

#include <algorithm>
#include <string>

namespace gridwarp::ops {
namespace {

// The order of the packed entries. Append only.
template <class Visit>
void for_entries(ParsedSampling& o, const Visit& visit) {
  visit(o.source, o.filter, o.align_corners, o.pixel_units, o.tensor_order, o.channels_last,
        o.padding[0], o.padding[1], o.padding[2], o.order[0], o.order[1], o.order[2], o.sums_batch,
        o.non_finite_fill, o.rounds_up, o.extent, o.votes, o.has_margins, o.as_scipy, o.result_type,
        o.flips, o.antialias, o.planar_gradient, o.matrix_entry, o.converts_taps, o.swaps_bytes);
}

template <class Visit>
void for_entries(ParsedResize& o, const Visit& visit) {
  visit(o.filter, o.coordinate_mode, o.nearest_mode, o.adjoint, o.votes, o.prefilters, o.antialias,
        o.former_kernel, o.as_torch, o.spaces_by_sizes, o.byte_weights);
}

template <class Visit>
void for_entries(ParsedSeparable& o, const Visit& visit) {
  visit(o.filter, o.prefilters, o.align_corners, o.as_scipy, o.adjoint, o.channels_last,
        o.result_type, o.flips, o.swaps_bytes, o.cut_axis, o.first_output, o.has_odd_kernel);
}

// How many entries each list had in its first release. Later ones keep their defaults when they are
// missing.
constexpr size_t kLeastEntries = 13;
constexpr size_t kLeastResizeEntries = 4;
constexpr size_t kLeastSeparableEntries = 8;

// An enum's names, in the order of its values.
constexpr const char* kIndexings[] = {"xy", "ij"};
constexpr const char* kSamplerNearestModes[] = {"round_half_even", "round_prefer_ceil"};
constexpr const char* kExtents[] = {"all", "edges", "centers"};
constexpr const char* kCoordinateModes[] = {"asymmetric", "half_pixel", "align_corners_float32",
                                            "align_corners"};
constexpr const char* kNearestModes[] = {"floor", "ceil", "round_prefer_floor",
                                         "round_prefer_ceil"};

// Labels vote with linear's weights.
constexpr std::string_view kLabelMode = "label";

// Every filter works at every rank, but PyTorch's names carry the rank.
struct Alias {
  std::string_view name, filter;
};
constexpr Alias kAliases[] = {{"bilinear", "linear"},
                              {"trilinear", "linear"},
                              {"bicubic", "cubic"},
                              {"tricubic", "cubic"},
                              {kLabelMode, "linear"}};

std::string_view name_of(const char* name) { return name; }
// Users cannot name the padding that is only for compat.scipy.
std::string_view name_of(const Padding& row) { return row.overlaps ? "" : row.name; }
std::string_view name_of(const auto& row) { return row.name; }

std::string listed(const auto& rows) {
  std::string names;
  for (const auto& row : rows) {
    if (name_of(row).empty()) continue;
    names += c10::str(names.empty() ? "'" : ", '", name_of(row), "'");
  }
  return names;
}

const auto* find_name(const auto& rows, std::string_view name) {
  const auto found = std::ranges::find(rows, name, [](const auto& row) { return name_of(row); });
  return found == std::end(rows) || name.empty() ? nullptr : &*found;
}

size_t parse_name(const char* argument, std::string_view given, const auto& rows) {
  const auto* found = find_name(rows, given);
  TORCH_CHECK_VALUE(found != nullptr, "gridwarp: ", argument, " must be one of ", listed(rows),
                    ", but got '", given, "'");
  return found - std::data(rows);
}

Filter filter_of_mode(std::string_view mode) {
  const Alias* alias = find_name(kAliases, mode);
  const Filter* filter = find_name(kFilters, alias == nullptr ? mode : alias->filter);
  TORCH_CHECK_VALUE(filter != nullptr, "gridwarp: mode must be one of ", listed(kFilters), ", ",
                    listed(kAliases), ", but got '", mode, "'");
  return *filter;
}

// A mean needs the cell of an output, and a point has none.
Filter for_points(const Filter& filter) {
  TORCH_CHECK_VALUE(filter.taps > 0, "gridwarp: only resize takes mode='", filter.name, "'");
  return filter;
}

void parse_padding(std::string_view names, int64_t rank, Padding (&padding)[kMaxRank]) {
  const int64_t count = std::count(names.begin(), names.end(), ',') + 1;
  TORCH_CHECK_VALUE(count == 1 || count == rank,
                    "gridwarp: padding_mode must name one mode, or one for each of the ", rank,
                    " spatial axes, but got ", count, ": '", names, "'");
  for (int64_t a = rank - 1; a >= 0; --a) {
    const size_t comma = names.find(',');
    padding[a] = kPaddings[parse_name("padding_mode", names.substr(0, comma), kPaddings)];
    if (comma != std::string_view::npos) names.remove_prefix(comma + 1);
  }
}

int64_t to_entry(const Filter& filter) { return filter.code; }
int64_t to_entry(const Padding& padding) { return padding.code; }
int64_t to_entry(const std::optional<at::ScalarType>& type) {
  return type ? static_cast<int64_t>(*type) : -1;
}
int64_t to_entry(const auto& value) { return static_cast<int64_t>(value); }

void check_entry(bool known, int64_t entry) {
  TORCH_CHECK_VALUE(known, "gridwarp: options holds the unknown value ", entry,
                    "; the program is damaged, or was saved by a later release");
}

template <class Row, size_t N>
Row row_with_code(const Row (&rows)[N], int64_t entry) {
  const Row* found =
      std::find_if(rows, rows + N, [&](const Row& row) { return row.code == entry; });
  check_entry(found != rows + N, entry);
  return *found;
}

template <class Value>
Value value_below(int64_t end, int64_t entry) {
  check_entry(entry >= 0 && entry < end, entry);
  return static_cast<Value>(entry);
}

void read_entry(int64_t entry, bool& to) { to = entry != 0; }
void read_entry(int64_t entry, int& to) { to = value_below<int>(INT32_MAX, entry); }
void read_entry(int64_t entry, int64_t& to) { to = entry; }
void read_entry(int64_t entry, std::optional<at::ScalarType>& to) {
  if (entry != -1) to = value_below<at::ScalarType>(to_entry(at::ScalarType::Undefined), entry);
}
void read_entry(int64_t entry, Extent& to) {
  to = value_below<Extent>(std::ssize(kExtents), entry);
}
void read_entry(int64_t entry, Filter& to) { to = row_with_code(kFilters, entry); }
void read_entry(int64_t entry, Padding& to) { to = row_with_code(kPaddings, entry); }
void read_entry(int64_t entry, Source& to) {
  to = value_below<Source>(to_entry(Source::projective), entry);
}
void read_entry(int64_t entry, CoordinateMode& to) {
  to = value_below<CoordinateMode>(to_entry(CoordinateMode::half_pixel_at_corner_scale) + 1, entry);
}
void read_entry(int64_t entry, NearestMode& to) {
  to = value_below<NearestMode>(std::ssize(kNearestModes), entry);
}

PackedOptions pack_entries(auto& options) {
  PackedOptions packed;
  for_entries(options, [&](const auto&... entries) { packed = {to_entry(entries)...}; });
  return packed;
}

template <class Struct>
Struct unpack_entries(c10::ArrayRef<int64_t> packed, size_t least) {
  TORCH_CHECK_VALUE(packed.size() >= least, "gridwarp: options must have ", least,
                    " entries or more, but got ", packed.size());
  Struct options;
  for_entries(options, [&](auto&... entries) {
    TORCH_CHECK_VALUE(packed.size() <= sizeof...(entries), "gridwarp: options has ", packed.size(),
                      " entries, but this release knows only ", sizeof...(entries),
                      "; upgrade gridwarp to run this program");
    size_t i = 0;
    ((i < packed.size() ? read_entry(packed[i++], entries) : void()), ...);
  });
  return options;
}

}  // namespace

const char* coords_name(Source source) {
  if (source == Source::grid) return "grid";
  return source == Source::flow ? "flow" : "theta";
}

ParsedSampling parse_sampling(const SampleOptions& given, Source source, int64_t rank) {
  ParsedSampling options;
  options.source = source;
  options.filter = parse_filter(given.mode);
  options.votes = given.mode == kLabelMode;
  options.rounds_up = parse_name("nearest_mode", given.nearest_mode, kSamplerNearestModes) == 1;
  options.extent = static_cast<Extent>(parse_name("extent", given.extent, kExtents));
  options.align_corners = given.align_corners;
  options.pixel_units = given.pixel_coords || source == Source::flow;
  options.tensor_order = parse_name("indexing", given.indexing, kIndexings) == 1;
  options.channels_last = given.channels_last;
  options.antialias = given.antialias;
  parse_padding(given.padding_mode, rank, options.padding);
  return options;
}

ParsedResize parse_resize(std::string_view mode, std::string_view coordinate_mode,
                          std::string_view nearest_mode, bool prefilter) {
  ParsedResize options;
  options.filter = filter_of_mode(mode);
  options.coordinate_mode =
      static_cast<CoordinateMode>(parse_name("coordinate_mode", coordinate_mode, kCoordinateModes));
  options.nearest_mode =
      static_cast<NearestMode>(parse_name("nearest_mode", nearest_mode, kNearestModes));
  options.votes = mode == kLabelMode;
  options.prefilters = prefilter && options.filter.is_spline();
  return options;
}

Filter parse_filter(std::string_view mode) { return for_points(filter_of_mode(mode)); }

Padding padding_with_code(int64_t code) { return row_with_code(kPaddings, code); }

ParsedSampling unpack_sampling(c10::ArrayRef<int64_t> packed) {
  auto options = unpack_entries<ParsedSampling>(packed, kLeastEntries);
  for_points(options.filter);
  return options;
}

ParsedResize unpack_resize(c10::ArrayRef<int64_t> packed) {
  auto options = unpack_entries<ParsedResize>(packed, kLeastResizeEntries);
  if (const int kernel = std::exchange(options.former_kernel, 0); kernel != 0) {
    check_entry(kernel <= 2 && options.filter.taps == 2, kernel);
    options.filter = kernel == 1 ? filter_named("lanczos") : filter_named("area");
  }
  return options;
}

ParsedSeparable unpack_separable(c10::ArrayRef<int64_t> packed) {
  auto options = unpack_entries<ParsedSeparable>(packed, kLeastSeparableEntries);
  for_points(options.filter);
  return options;
}

PackedOptions pack(ParsedSampling options) { return pack_entries(options); }

PackedOptions pack(ParsedResize options) { return pack_entries(options); }

PackedOptions pack(ParsedSeparable options) { return pack_entries(options); }

}  // namespace gridwarp::ops
