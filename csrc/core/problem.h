// What the ATen layer asks of a back end, as plain data.
//
// Spatial axes are numbered from the innermost (0 is x). Strides count elements, and a broadcast
// batch has stride 0.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gridwarp {

constexpr int kMaxRank = 3;
constexpr int kMaxTaps = 4;
constexpr int64_t kMaxAxisLength = INT32_MAX;

enum class DType : uint8_t { f32, f64, f16, bf16, u8, i8, i16, i32, i64 };

// Exported programs store the numbers of these four: append, never reorder.
enum class Padding : uint8_t { zeros, border, reflection, circular, constant };
enum class Source : uint8_t { grid, flow, affine, projective };
enum class CoordinateMode : uint8_t { asymmetric, half_pixel, align_corners };
enum class NearestMode : uint8_t { floor, ceil, round_prefer_floor, round_prefer_ceil };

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

// Where each output point reads.
struct Coordinates {
  Source source;
  View view;
  int rank;
  int64_t batch;           // 1 when every item shares them
  int64_t points;          // per item
  int64_t size[kMaxRank];  // of the output; a grid gives only its last point axis
  bool tensor_order;       // components run from the outermost axis
  bool pixel_units;
  bool align_corners;
};

struct Sampling {
  Coordinates coords;
  int taps;  // per axis: 1, 2 or 4
  int64_t batch, channels;
  int64_t image_batch;     // 1 when every item shares the image
  int64_t size[kMaxRank];  // of the image; 1 past the rank
  Padding padding[kMaxRank];
  int order[kMaxRank];  // of the derivative along each coordinate
  double cubic_a;
  const double* fill;   // in host memory; null for zero
  int64_t fill_stride;  // 0 for one value, 1 for one per channel
};

// A gradient with null data is not computed. The others arrive dense and uninitialised.
struct Backward {
  View grad_output;
  Image input;       // read only for grad_coords
  Image grad_input;  // planar or channels-last
  View grad_coords;
};

// Dense data of shape (outer, *spatial, inner), which covers planar and channels-last tensors.
struct Resizing {
  const void* from;
  void* to;
  DType dtype;
  int rank, taps;
  int64_t outer, inner;
  int64_t input_size[kMaxRank], output_size[kMaxRank];  // 1 past the rank
  CoordinateMode coordinate_mode;
  NearestMode nearest_mode;
  bool adjoint;  // `from` then has the output's size, and `to` the input's
};

// What a back end borrows from its caller for one call.
class Runtime {
 public:
  using Worker = void (*)(int64_t begin, int64_t end, void* state);

  // Memory on the back end's device, aligned to 64 bytes, that lasts until the call returns.
  virtual void* scratch(int64_t bytes) = 0;
  // CPU: covers [0, workers) with concurrent calls of `worker`, which must not throw.
  virtual void run(int workers, Worker worker, void* state) = 0;

  int processors = 1;  // CPU threads or CUDA multiprocessors
  void* stream = nullptr;
  bool deterministic = false;

 protected:
  ~Runtime() = default;
};

// A back end. No size that it receives is zero.
struct Backend {
  void (*sample)(const Sampling&, const Image& input, const View& output, Runtime&);
  void (*backward)(const Sampling&, const Backward&, Runtime&);
  void (*affine_grid)(const Coordinates&, const View& grid, Runtime&);
  void (*affine_grid_adjoint)(const Coordinates&, const View& grad_grid, const View& grad_theta,
                              Runtime&);
  void (*resize)(const Resizing&, Runtime&);
};

}  // namespace gridwarp
