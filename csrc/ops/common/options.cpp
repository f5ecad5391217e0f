// Parses names by the tables of csrc/core, and lists the entries of the packed options.
#include "ops/common/options.h"

#include <algorithm>
#include <span>
#include <string>

namespace gridwarp::ops {
namespace {

// The order of the packed entries. Append only.
template <class Visit>
void for_entries(Options& o, const Visit& visit) {
  visit(o.source, o.filter, o.align_corners, o.pixel_units, o.tensor_order, o.channels_last,
        o.padding[0], o.padding[1], o.padding[2], o.order[0], o.order[1], o.order[2], o.sums_batch,
        o.non_finite_fill, o.rounds_up, o.extent, o.votes, o.has_margins, o.as_scipy, o.result_type,
        o.flips, o.antialias, o.planar_gradient, o.matrix_entry, o.converts_taps, o.swaps_bytes);
}

template <class Visit>
void for_entries(ResizeChoices& o, const Visit& visit) {
  visit(o.filter, o.coordinate_mode, o.nearest_mode, o.adjoint, o.votes, o.prefilters, o.antialias,
        o.kernel, o.as_torch, o.spaces_by_sizes);
}

template <class Visit>
void for_entries(SeparableOptions& o, const Visit& visit) {
  visit(o.filter, o.prefilters, o.align_corners, o.as_scipy, o.adjoint, o.channels_last,
        o.result_type, o.flips, o.swaps_bytes, o.cut_axis, o.first_output);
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

// The modes of resize alone, from the second ResizeKernel on.
constexpr const char* kResizeKernels[] = {"lanczos", "area"};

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

// The last is for compat.scipy alone.
constexpr std::span kPublicPaddings(kPaddings, std::size(kPaddings) - 1);
static_assert(kPaddings[kPublicPaddings.size()].overlaps);

std::string_view name_of(const char* name) { return name; }
std::string_view name_of(const auto& row) { return row.name; }

std::string listed(const auto& rows) {
  std::string names;
  for (const auto& row : rows) names += c10::str(names.empty() ? "'" : ", '", name_of(row), "'");
  return names;
}

const auto* find_name(const auto& rows, std::string_view name) {
  const auto found = std::ranges::find(rows, name, [](const auto& row) { return name_of(row); });
  return found == std::end(rows) ? nullptr : &*found;
}

size_t parse_name(const char* argument, std::string_view given, const auto& rows) {
  const auto* found = find_name(rows, given);
  TORCH_CHECK_VALUE(found != nullptr, "gridwarp: ", argument, " must be one of ", listed(rows),
                    ", but got '", given, "'");
  return found - std::data(rows);
}

// `others` lists the names that the caller has besides.
Filter filter_of_mode(std::string_view mode, const std::string& others) {
  const Alias* alias = find_name(kAliases, mode);
  const Filter* filter = find_name(kFilters, alias == nullptr ? mode : alias->filter);
  TORCH_CHECK_VALUE(filter != nullptr, "gridwarp: mode must be one of ", listed(kFilters), ", ",
                    listed(kAliases), others, ", but got '", mode, "'");
  return *filter;
}

void parse_padding(std::string_view names, int64_t rank, Padding (&padding)[kMaxRank]) {
  const int64_t count = std::count(names.begin(), names.end(), ',') + 1;
  TORCH_CHECK_VALUE(count == 1 || count == rank,
                    "gridwarp: padding_mode must name one mode, or one for each of the ", rank,
                    " spatial axes, but got ", count, ": '", names, "'");
  for (int64_t a = rank - 1; a >= 0; --a) {
    const size_t comma = names.find(',');
    padding[a] = kPaddings[parse_name("padding_mode", names.substr(0, comma), kPublicPaddings)];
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
void read_entry(int64_t entry, ResizeKernel& to) {
  to = value_below<ResizeKernel>(std::ssize(kResizeKernels) + 1, entry);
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

ResizeChoices parse_resize_options(std::string_view mode, std::string_view coordinate_mode,
                                   std::string_view nearest_mode, bool prefilter) {
  static const std::string own_modes = ", " + listed(kResizeKernels);
  ResizeChoices options;
  const auto* kernel = find_name(kResizeKernels, mode);
  if (kernel != nullptr) options.kernel = static_cast<ResizeKernel>(kernel - kResizeKernels + 1);
  options.filter = filter_of_mode(kernel != nullptr ? "linear" : mode, own_modes);
  options.coordinate_mode =
      static_cast<CoordinateMode>(parse_name("coordinate_mode", coordinate_mode, kCoordinateModes));
  options.nearest_mode =
      static_cast<NearestMode>(parse_name("nearest_mode", nearest_mode, kNearestModes));
  options.votes = mode == kLabelMode;
  options.prefilters = prefilter && options.filter.is_spline();
  return options;
}

Filter parse_filter(std::string_view mode) { return filter_of_mode(mode, ""); }

Padding padding_with_code(int64_t code) { return row_with_code(kPaddings, code); }

Options unpack_options(c10::ArrayRef<int64_t> packed) {
  return unpack_entries<Options>(packed, kLeastEntries);
}

ResizeChoices unpack_resize_options(c10::ArrayRef<int64_t> packed) {
  return unpack_entries<ResizeChoices>(packed, kLeastResizeEntries);
}

SeparableOptions unpack_separable_options(c10::ArrayRef<int64_t> packed) {
  return unpack_entries<SeparableOptions>(packed, kLeastSeparableEntries);
}

PackedOptions pack(Options options) { return pack_entries(options); }

PackedOptions pack(ResizeChoices options) { return pack_entries(options); }

PackedOptions pack(SeparableOptions options) { return pack_entries(options); }

}  // namespace gridwarp::ops
