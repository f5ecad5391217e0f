// Between tensors and the back ends' plain structs, and the allocation of results.
#pragma once

#include "ops/common/primitives.h"

namespace gridwarp::ops {

using Shape = c10::SmallVector<c10::SymInt, 5>;

Shape joined(std::initializer_list<c10::SymInt> front, Sizes back);

// Uninitialised and dense, with channels outermost or innermost. Given a `memory` of its size and
// type, it is a view of that.
Tensor allocate_dense(Sizes shape, const at::TensorOptions& options, bool channels_last,
                      const Tensor& memory = {});

// Returns whether there is anything for a kernel to do; if there is not, the result is zero.
bool prepare_result(const Tensor& result, bool has_terms = true);

inline bool has_channels_innermost(const Tensor& image) {
  return image.sym_size(1) > 1 && image.sym_stride(1) == 1;
}

DType dtype_of(at::ScalarType type);
inline DType dtype_of(const Tensor& tensor) { return dtype_of(tensor.scalar_type()); }

// The type of the sums, which is also that of a spline's coefficients.
at::ScalarType sum_type(at::ScalarType input, at::ScalarType result, bool as_scipy);

// prefilter_margin(), for a length that may be symbolic.
int64_t margin_of(const Padding& padding, const c10::SymInt& length);

// A tensor's first element and strides, with the axes of Conversions::flips reversed.
struct Strided {
  explicit Strided(const Tensor& tensor, int64_t flips = 0);

  void* data;
  c10::SmallVector<int64_t, 5> strides;
};

Image image_of(const Tensor& tensor, int64_t flips = 0);
void set_innermost_first(int64_t (&to)[kMaxRank], at::IntArrayRef sizes);

// A tensor as a View, with its point axes merged. It holds a copy if their strides do not merge.
class Points {
 public:
  // `channel_dim` is 1 or the last; the other dimensions after the batch are points.
  Points(const Tensor& tensor, int64_t channel_dim);
  View view() const;

 private:
  bool merge();

  Tensor tensor_;
  int64_t channel_dim_, stride_ = 1;
};

Points points_of_coords(const Tensor& coords, Source source);

// `held` is points_of_coords(coords), and `points` the point axes of the result.
Coordinates coordinates_of(const Tensor& coords, const Points& held, int64_t rank,
                           at::IntArrayRef points, const Convention& convention);

}  // namespace gridwarp::ops
