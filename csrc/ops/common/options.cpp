// Parses names by the tables of csrc/core, and lists the entries of the packed options.
#include "ops/common/options.h"

#include <algorithm>
#include <string>

namespace gridwarp::ops {
namespace {

// The order of the packed entries. Append only.
template <class Visit>
void for_entries(Options& o, const Visit& visit) {
  visit(o.source, o.filter, o.align_corners, o.pixel_units, o.tensor_order, o.channels_last,
        o.padding[0], o.padding[1], o.padding[2], o.order[0], o.order[1], o.order[2], o.sums_batch,
        o.non_finite_fill);
}

template <class Visit>
void for_entries(ResizeOptions& o, const Visit& visit) {
  visit(o.filter, o.coordinate_mode, o.nearest_mode, o.adjoint);
}

// How many entries the first release had. Later ones keep their defaults when they are missing.
constexpr size_t kLeastEntries = 13;
constexpr size_t kLeastResizeEntries = 4;

// An enum's names, in the order of its values.
constexpr const char* kIndexings[] = {"xy", "ij"};
constexpr const char* kCoordinateModes[] = {"asymmetric", "half_pixel", "align_corners_float32",
                                            "align_corners"};
constexpr const char* kNearestModes[] = {"floor", "ceil", "round_prefer_floor",
                                         "round_prefer_ceil"};

// Every filter works at every rank, but PyTorch's names carry the rank.
struct Alias {
  std::string_view name, filter;
};
constexpr Alias kAliases[] = {
    {"bilinear", "linear"}, {"trilinear", "linear"}, {"bicubic", "cubic"}, {"tricubic", "cubic"}};

std::string_view name_of(const char* name) { return name; }
std::string_view name_of(const auto& row) { return row.name; }

std::string listed(const auto& rows) {
  std::string names;
  for (const auto& row : rows) names += c10::str(names.empty() ? "'" : ", '", name_of(row), "'");
  return names;
}

template <class Row, size_t N>
const Row* find_name(const Row (&rows)[N], std::string_view name) {
  const Row* found =
      std::find_if(rows, rows + N, [&](const Row& row) { return name_of(row) == name; });
  return found == rows + N ? nullptr : found;
}

template <class Row, size_t N>
size_t parse_name(const char* argument, std::string_view given, const Row (&rows)[N]) {
  const Row* found = find_name(rows, given);
  TORCH_CHECK_VALUE(found != nullptr, "gridwarp: ", argument, " must be one of ", listed(rows),
                    ", but got '", given, "'");
  return found - rows;
}

Filter parse_filter(std::string_view mode, bool prefilter) {
  const Alias* alias = find_name(kAliases, mode);
  const Filter* filter = find_name(kFilters, alias == nullptr ? mode : alias->filter);
  TORCH_CHECK_VALUE(filter != nullptr, "gridwarp: mode must be one of ", listed(kFilters), ", ",
                    listed(kAliases), ", but got '", mode, "'");
  TORCH_CHECK_NOT_IMPLEMENTED(
      filter->interpolates || !prefilter, "gridwarp: mode='", mode,
      "' has no prefilter; pass prefilter=False, with the spline's coefficients as the input");
  return *filter;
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
void read_entry(int64_t entry, Filter& to) { to = row_with_code(kFilters, entry); }
void read_entry(int64_t entry, Padding& to) { to = row_with_code(kPaddings, entry); }
void read_entry(int64_t entry, Source& to) {
  to = value_below<Source>(to_entry(Source::projective), entry);
}
void read_entry(int64_t entry, CoordinateMode& to) {
  to = value_below<CoordinateMode>(std::ssize(kCoordinateModes), entry);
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

Options parse_options(const SampleOptions& given, Source source, int64_t rank) {
  Options options;
  options.source = source;
  options.filter = parse_filter(given.mode, given.prefilter);
  options.align_corners = given.align_corners;
  options.pixel_units = given.pixel_coords || source == Source::flow;
  options.tensor_order = parse_name("indexing", given.indexing, kIndexings) == 1;
  options.channels_last = given.channels_last;
  parse_padding(given.padding_mode, rank, options.padding);
  return options;
}

ResizeOptions parse_resize_options(std::string_view mode, std::string_view coordinate_mode,
                                   std::string_view nearest_mode, bool prefilter) {
  return {
      parse_filter(mode, prefilter),
      static_cast<CoordinateMode>(parse_name("coordinate_mode", coordinate_mode, kCoordinateModes)),
      static_cast<NearestMode>(parse_name("nearest_mode", nearest_mode, kNearestModes))};
}

Options unpack_options(c10::ArrayRef<int64_t> packed) {
  return unpack_entries<Options>(packed, kLeastEntries);
}

ResizeOptions unpack_resize_options(c10::ArrayRef<int64_t> packed) {
  return unpack_entries<ResizeOptions>(packed, kLeastResizeEntries);
}

PackedOptions pack(Options options) { return pack_entries(options); }

PackedOptions pack(ResizeOptions options) { return pack_entries(options); }

}  // namespace gridwarp::ops
