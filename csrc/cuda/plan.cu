// The thresholds here come from reasoning about the hardware; no GPU run has tuned them.
#include <algorithm>
#include <atomic>
#include <span>
#include <string>

#include "core/axis.h"
#include "core/source.h"
#include "cuda/backend.h"
#include "cuda/operators.h"
#include "cuda/plan.h"

namespace gridwarp::cuda {
namespace {

enum class Layout : uint8_t { automatic, scalar, vector, wide };

std::atomic<Layout> forced_layout{Layout::automatic};
std::atomic<int> forced_chunks{0};

constexpr int kMaxChunks = 65535;
constexpr int kThreadsPerProcessor = 2048;

template <class Tensor>
bool has_aligned_channels(const Sampling& s, const Tensor& tensor) {
  const int width = vector_width(tensor.dtype);
  return forced_layout != Layout::scalar && tensor.channel_stride == 1 && s.channels % width == 0 &&
         tensor.batch_stride % width == 0 &&
         reinterpret_cast<uintptr_t>(tensor.data) % kVectorBytes == 0;
}

// A smooth warp coalesces as it is. Looking at the coordinates would need a synchronisation, so
// this goes by their shape: a picture has axes of similar lengths, and lists of points do not.
bool looks_smooth(const Sampling& s) {
  constexpr int64_t kMostAspect = 16;
  const auto [shortest, longest] = std::ranges::minmax(std::span(s.coords.size, s.coords.rank));
  return s.coords.source != Source::grid || s.coords.points == pixel_count(s) ||
         longest <= kMostAspect * shortest;
}

int64_t resident_threads(const Runtime& runtime) {
  return int64_t{runtime.processors} * kThreadsPerProcessor;
}

}  // namespace

const Backend& backend() {
  static constexpr Backend kBackend{sample, backward,       affine_grid,  affine_grid_adjoint,
                                    resize, resize_argmax,  resize_bytes, line_pass,
                                    attend, attend_backward};
  return kBackend;
}

void force_variant(const char* layout, int chunks) {
  const std::string names[] = {"auto", "scalar", "vector", "wide"};
  for (int i = 0; i < 4; ++i) {
    if (layout != names[i] || chunks < 0) continue;
    forced_layout = static_cast<Layout>(i);
    forced_chunks = chunks;
    return;
  }
  throw std::invalid_argument(
      "gridwarp: expected layout 'auto', 'scalar', 'vector' or 'wide' and "
      "chunks >= 0, but got '" +
      std::string(layout) + "' and " + std::to_string(chunks));
}

// The margin is for the unused threads of the last block.
bool needs_wide(int64_t count) {
  return forced_layout == Layout::wide || count > INT32_MAX - kBlockThreads;
}

bool needs_wide(const Sampling& s, const Image& image) {
  return has_double_coordinates(s.coords) || has_long_axis(s) ||
         needs_wide(plane_extent(s, image)) || needs_wide(s.channels) ||
         needs_wide(s.batch * (s.coords.points + kBlockThreads));
}

bool has_vectors(const Sampling& s, const Image& image) {
  for (int a = 0; a < s.coords.rank; ++a) {
    if (s.size[a] > 1 && image.stride[a] % vector_width(image.dtype) != 0) return false;
  }
  return has_aligned_channels(s, image);
}

bool has_vectors(const Sampling& s, const View& view) {
  return has_aligned_channels(s, view) && view.point_stride % vector_width(view.dtype) == 0;
}

bool has_vectors(const Attention& a, const HeadView& view) {
  const int64_t steps = a.channels | view.batch_stride | view.row_stride | view.head_stride;
  return forced_layout != Layout::scalar && view.column_stride == 1 &&
         steps % vector_width(view.dtype) == 0 &&
         reinterpret_cast<uintptr_t>(view.data) % kVectorBytes == 0;
}

bool worth_repacking(const Sampling& s, const Image& image) {
  if (!is_floating(image.dtype) || image.dtype == DType::f64 || image.stride[0] != 1 ||
      !is_flat(s, image) || s.channels % vector_width(image.dtype) != 0 ||
      s.channels * pixel_count(s) > INT32_MAX) {
    return false;
  }
  if (forced_layout != Layout::automatic) return forced_layout == Layout::vector;
  const int64_t taps = s.batch * s.coords.points * power(s.filter.taps, s.coords.rank);
  return !looks_smooth(s) && s.channels >= 8 && taps >= 2 * s.image_batch * pixel_count(s);
}

int64_t steps_per_thread(int64_t steps, int64_t threads, const Runtime& runtime) {
  const int forced = forced_chunks;
  return ceil_div(steps, forced > 0 ? forced : ceil_div(resident_threads(runtime), threads));
}

int64_t lines_per_batch(int64_t lines, int64_t line_bytes) {
  constexpr int64_t kBufferBytes = 32 << 20;  // within the second-level cache of an H100
  const int forced = forced_chunks;
  const int64_t most = larger<int64_t>(kBufferBytes / line_bytes, 1);
  return ceil_div(lines, forced > 0 ? forced : ceil_div(lines, most));
}

Mapping map_threads(const Sampling& s, const View& values, MappingNeeds needs,
                    const Runtime& runtime) {
  Mapping m{};
  m.batch = s.batch;
  m.points = s.coords.points;
  m.channels = s.channels;
  m.width = needs.width;
  // Each lane repeats the work on coordinates. Unless the device would be left idle, there are just
  // enough to fill a 128-byte line. Planar values need enough points in a warp to fill a sector.
  const int64_t capacity = resident_threads(runtime);
  const int64_t line_lanes = clamp<int64_t>(capacity / (m.batch * m.points), 8, kWarpThreads);
  const int64_t most_lanes = values.channel_stride == 1 ? line_lanes : element_bytes(values.dtype);
  while (m.width > 1 && (2 << m.lane_bits) <= most_lanes && m.channel_step() < s.channels) {
    ++m.lane_bits;
  }
  const int block_points = kBlockThreads >> m.lane_bits;
  m.pitch = needs.whole_blocks ? ceil_div(m.points, block_points) * block_points : m.points;

  // Items and channels are split over threads only until the device is full.
  const int64_t spare = larger<int64_t>(1, capacity / (m.pitch << m.lane_bits));
  m.slices = needs.loops_over_batch ? smaller(s.batch, spare) : s.batch;
  const int64_t steps = ceil_div(s.channels, m.channel_step());
  // A chunk repeats the work on coordinates, so it has at least four channels.
  const int64_t useful = smaller(spare / m.slices, m.width > 1 ? steps : steps / 4);
  const int forced = forced_chunks;
  const int64_t chunks =
      clamp<int64_t>(forced > 0 ? forced : useful, 1, needs.all_channels ? 1 : kMaxChunks);
  m.chunk_steps = ceil_div(steps, chunks);
  m.chunks = static_cast<int>(ceil_div(steps, m.chunk_steps));
  return m;
}

}  // namespace gridwarp::cuda
