// What the ATen layer asks of a back end, as plain data.
//
// Spatial axes are numbered from the innermost (0 is x). Strides count elements, and a broadcast
// batch has stride 0.
//
// Note [The boundary]
// One build of the kernels serves every torch, and the glue may come from another compiler. So the
// two share only core/, cpu/backend.h and cuda/backend.h. No type that passes between them has a
// layout that depends on torch or, as std::string's does, on a setting of the standard library.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/filters.h"
#include "core/paddings.h"

namespace gridwarp {

constexpr int kMaxRank = 3;
constexpr int64_t kMaxAxisLength = INT32_MAX;
// Up to this length, float32 gives positions within 1e-3 pixel.
constexpr int64_t kLongestFloatAxis = 8192;

enum class DType : uint8_t { f32, f64, f16, bf16, u8, i8, i16, i32, i64, u16, u32, u64 };

// Exported programs store the numbers of these four: append, never reorder.
enum class Source : uint8_t { grid, flow, affine, projective };
enum class CoordinateMode : uint8_t {
  asymmetric,
  half_pixel,
  align_corners_float32,
  align_corners,
  half_pixel_at_corner_scale  // what F.interpolate makes of antialias with align_corners
};
enum class NearestMode : uint8_t { floor, ceil, round_prefer_floor, round_prefer_ceil };
enum class Extent : uint8_t { all, edges, centers };

// Who wins a tied vote: the nearest pixel with halves rounded up or to even, or the lowest label.
enum class VoteTies : uint8_t { nearest, nearest_even, lowest };

// (batch, channel, point). Coordinates have their components as channels, and a matrix has its
// rows as channels and its columns as points.
struct View {
  void* data;
  DType dtype;
  int64_t batch_stride, channel_stride, point_stride;
};

// (batch, channel, *spatial)
struct Image {
  void* data;
  DType dtype;
  int64_t batch_stride, channel_stride, stride[kMaxRank];
};

// The options that say what the numbers of a grid, flow or matrix mean.
struct Convention {
  Source source = Source::grid;
  bool tensor_order = false;  // components run from the outermost axis
  bool pixel_units = false;
  bool align_corners = false;
};

// Where each output point reads.
struct Coordinates : Convention {
  View view;
  int rank;
  int64_t batch;              // 1 when every item shares them
  int64_t points;             // per item
  int64_t size[kMaxRank];     // of the output; a grid gives only its last three point axes
  int64_t longest_input = 0;  // of the image's axes
  // Only for the CPU's forward pass of rank 2: the coordinate of each column and each row, in the
  // view's dtype. The positions are then torchvision's; see torchvision_position().
  const void* lattice[2]{};
};

// So many more columns of a lattice must be readable.
constexpr int64_t kLatticeOverrun = 8;

// The options that turn a position into a value.
struct Interpolation {
  Filter filter = kFilters[0];
  Padding padding[kMaxRank] = {kPaddings[0], kPaddings[0], kPaddings[0]};
  int order[kMaxRank]{};  // of the derivative along each coordinate
  // The fill is inf or NaN, so a point with a tap on it has no derivatives in its coordinates.
  // It stays set in the calls that compute those derivatives, although they get no fill.
  bool non_finite_fill = false;
  bool rounds_up = false;  // nearest takes the higher pixel at a tie, and not the even one
  Extent extent = Extent::all;
  bool votes = false;  // the linear taps vote for their labels
  // Linear is summed in double, an integer result is rounded by `carry`, and nearest has
  // SciPy's tie beyond a mirror.
  bool as_scipy = false;
  // Only for a matrix, a filter with a profile, and a result of the input's dtype. The orders add
  // up to at most 1, and `backward` gives only the input's gradient, in float32 or float64.
  bool antialias = false;
  // 1 + 4 * row + column, or 0 for none. An antialiased warp then gives the derivative in that
  // entry of its Matrix through the footprint alone, and not the one that `order` asks for.
  int matrix_entry = 0;
  // The CPU's forward pass then takes any input dtype with any filter, and converts each tap as it
  // reads it. That is slower than converting the image, but needs no memory.
  bool converts_taps = false;
  bool swaps_bytes = false;  // of the input, as it is read tap by tap or in a line pass on the CPU
  // With as_scipy, this is added to the magnitude of an integer result, which is then truncated.
  // CUDA's samplers always add a half.
  double carry = 0.5;
  VoteTies vote_ties = VoteTies::nearest;  // the others are only for the CPU's samplers
};

// Trips at a coordinate that is NaN or beyond ±limit. The call may then stop early, and its results
// mean nothing. Only the CPU watches.
struct GridWatch {
  double limit;
  bool has_tripped = false;
};

struct Sampling : Interpolation {
  Coordinates coords;
  int64_t batch, channels;
  int64_t image_batch;     // 1 when every item shares the image
  int64_t size[kMaxRank];  // of the image; 1 past the rank
  int margin[kMaxRank];    // pixels at each end of `size` that lie outside the coordinates' image
  double cubic_a;
  const double* fill;   // in host memory; null for zero
  int64_t fill_stride;  // 0 for one value, 1 for one per channel
  GridWatch* watch = nullptr;
  // Only for the CPU's forward pass. As in torchvision, the edge is blended with zero, and that
  // result with the fill.
  bool fills_twice = false;
};

// A gradient with null data is not computed. The others arrive dense and uninitialised.
struct Backward {
  View grad_output;
  Image input;       // read only for grad_coords
  Image grad_input;  // planar or channels-last
  View grad_coords;
};

struct ResizeMethod {
  Filter filter = kFilters[0];
  CoordinateMode coordinate_mode = CoordinateMode::asymmetric;
  NearestMode nearest_mode = NearestMode::floor;
  bool adjoint = false;  // from the output's size back to the input's
  bool votes = false;
  bool antialias = false;
};

// Dense data of shape (outer, *spatial, inner), which covers planar and channels-last tensors.
struct Resizing : ResizeMethod {
  const void* from;
  void* to;
  DType dtype;
  int rank;
  int64_t outer, inner;
  int64_t input_size[kMaxRank], output_size[kMaxRank];  // 1 past the rank
  double cubic_a;
  double scale_factor[kMaxRank];  // stands in for output_size / input_size, unless it is 0
  bool double_positions;          // nearest computes them so, and then rounds them to float32
};

// The largest `inner` of Backend::resize_bytes.
constexpr int64_t kMostInterleavedBytes = 16;

// A tensor has at most this many axes that are longer than 1.
constexpr int kMaxLineAxes = 63;

// The lines of a tensor along one axis. Its other axes number them, the fastest first.
struct Lines {
  void* data;
  DType dtype;
  int64_t step;  // along a line
  int64_t stride[kMaxLineAxes];
};

// Output j of an axis reads the position (j + shift) * scale + offset.
struct AxisMap {
  double shift, scale, offset;
};

// Separable work along one axis. Each line gets its margins and is prefiltered, is resampled, or
// both; with neither it is only converted. A line of `to` may be the same memory as its source.
struct LinePass {
  Sampling axis;  // of rank 1, with no coordinates; `fill` is one value
  bool prefilters, resamples;
  bool adjoint;  // from the output's length back to the input's
  bool in_double, float_positions;
  AxisMap map;
  int64_t output_length;
  int axes;
  int64_t count[kMaxLineAxes];
  Lines from, to;
  int64_t first_output = 0;   // the j of the first element of `to`
  bool skips_unread = false;  // worth it where the outputs read a small part of each line
  // In place of the filter and the map: weights in the device's memory, centred on each output.
  const double* kernel = nullptr;
  int64_t kernel_width = 0;  // odd
  int kernel_parity = 0;     // 1 or -1 for a kernel that is even or odd; see correlated()
};

// One image of deformable attention's pyramid, and which points of each query read it.
struct Level {
  int32_t size[kMaxRank];  // 1 past the rank
  int32_t first_pixel;
  int32_t end_point;  // they begin where those of the level before end
};

// (batch, row, head, column). A row is a pixel or a query, and a column a channel or a point.
struct HeadView {
  void* data;
  DType dtype;
  int64_t batch_stride, row_stride, head_stride, column_stride;
};

// Only for CUDA: the shapes and first pixels of the levels, in the device's memory, where the host
// would have to wait to read them. They replace those of each Level. Levels that do not add up to
// the values' pixels give results that mean nothing, but read nothing outside.
struct LevelTensors {
  const int64_t* shapes = nullptr;  // (level, axis), the outermost axis first
  const int64_t* starts = nullptr;
  bool* are_valid = nullptr;
};

// Sums and positions are double for float64 values. Other values come with float locations, or
// narrower ones, and with no axis beyond kExactRange<float>.
struct Attention {
  int rank;
  int64_t batch, pixels, heads, channels, queries, points;
  int64_t level_count;
  const Level* levels;  // in host memory
  HeadView value, locations, weights;
  int64_t component_stride;  // of the locations
  LevelTensors level_tensors{};
};

// A gradient with null data is not computed. The others arrive contiguous and uninitialised.
struct AttentionBackward {
  HeadView grad_output, grad_value, grad_locations, grad_weights;
};

// What a back end borrows from its caller for one call.
class Runtime {
 public:
  using Worker = void (*)(int64_t begin, int64_t end, void* state);

  // Memory on the back end's device, aligned to 64 bytes, that lasts until the call returns.
  virtual void* scratch(int64_t bytes) = 0;
  // CPU: covers [0, workers) with concurrent calls of `worker`.
  virtual void run(int workers, Worker worker, void* state) = 0;

  int processors = 1;  // CPU threads or CUDA multiprocessors
  bool helps = true;   // CPU: a worker that is done takes over tasks of the others
  void* stream = nullptr;
  bool deterministic = false;

 protected:
  ~Runtime() = default;
};

// A back end. No size that it receives is zero. The output of `sample` may have another dtype than
// the input, unless it copies or votes; the input of a filter wider than linear must then be in
// the type of the sums, as it always is if the filter needs_floats(). Only the CPU takes negative
// strides of an image.
struct Backend {
  void (*sample)(const Sampling&, const Image& input, const View& output, Runtime&);
  void (*backward)(const Sampling&, const Backward&, Runtime&);
  void (*affine_grid)(const Coordinates&, const View& grid, Runtime&);
  void (*affine_grid_adjoint)(const Coordinates&, const View& grad_grid, const View& grad_theta,
                              Runtime&);
  void (*resize)(const Resizing&, Runtime&);
  // Reads `input` in place of `from`, and only its lines need be dense. The channels are `inner`,
  // or the faster part of `outer`. `to` is int64. It takes only plain filters and floats.
  void (*resize_argmax)(const Resizing&, const Image& input, int64_t channels, Runtime&);
  // uint8 images of rank 2 with the weights of core/byte_weights.h, in place of `from` and `to`.
  // The input's lines are dense, with `inner` channels. The output's are the same, or planar.
  void (*resize_bytes)(const Resizing&, const Image& input, const Image& output, int64_t channels,
                       Runtime&);
  void (*line_pass)(const LinePass&, Runtime&);
  // `output` is contiguous.
  void (*attend)(const Attention&, const HeadView& output, Runtime&);
  void (*attend_backward)(const Attention&, const AttentionBackward&, Runtime&);
};

}  // namespace gridwarp
