// affine_grid_generator and its backward pass.
//
// Labels that are resampled by a plain scale fall on ties, where the grid's last bit decides. So
// the base coordinates and their products with the matrix are made by stock's own operators, a line
// at a time. Only the sums, which fill the grid, are done here.
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/linspace.h>
#include <ATen/record_function.h>
#include <c10/util/accumulate.h>

#include "ops/common/public.h"
#include "ops/sample/derivatives.h"
#include "python/patch/override.h"

namespace gridwarp::patch {
namespace {

// Stock's matrix product is in half precision for half data, and under autocast.
bool is_plain_matrix_call(const Tensor& tensor, at::IntArrayRef size) {
  const auto type = tensor.scalar_type();
  if ((type != at::kFloat && type != at::kDouble) || ops::autocasts(tensor)) return false;
  if (size.size() != 4 && size.size() != 5) return false;
  double points = static_cast<double>(size[0]);
  for (const int64_t length : size.slice(2)) {
    if (length <= 0 || length > kMaxAxisLength) return false;
    points *= static_cast<double>(length);
  }
  return points >= 1 && points < 0x1p50;
}

// The lines of a narrow grid are nearly as much work as all of it.
bool is_worth_it(at::IntArrayRef size) {
  constexpr int64_t kLeastPoints = 16384;
  const int64_t points = size[0] * c10::multiply_integers(size.slice(2));
  return chosen().small || (points >= kLeastPoints && size.back() >= 4);
}

// What each position along an axis adds to the coordinates, as (N, length, R).
Tensor axis_terms(const Tensor& theta, int64_t column, int64_t length, bool align_corners) {
  Tensor base = length > 1 ? at::linspace(-1, 1, length, theta.options()) : theta.new_zeros({1});
  if (!align_corners) base = base * (length - 1) / length;
  return (base.view({1, length, 1}) * theta.select(2, column).unsqueeze(1)).contiguous();
}

// grid[n][line][x] = along[n][x] + starts[n][line], for points of R numbers.
template <class T, int R>
void add_lines(const Tensor& along, const Tensor& starts, const Tensor& grid) {
  // Four points are a whole number of vectors.
  constexpr int kBlock = 4 * R;
  constexpr int64_t kValuesPerWorker = 32768;
  const int64_t width = along.size(1) * R;
  const int64_t lines = starts.numel() / R;
  const int64_t lines_per_item = lines / grid.size(0);
  ops::DeviceCall device(at::kCPU);
  const auto workers =
      static_cast<int>(std::clamp<int64_t>(grid.numel() / kValuesPerWorker, 1, device.processors));
  auto fill = [&, along = along.const_data_ptr<T>(), starts = starts.const_data_ptr<T>(),
               grid = grid.mutable_data_ptr<T>()](int64_t first, int64_t end) {
    for (int64_t line = first * lines / workers; line < end * lines / workers; ++line) {
      const T* from = along + line / lines_per_item * width;
      T* to = grid + line * width;
      T start[kBlock];
      for (int k = 0; k < kBlock; ++k) start[k] = starts[line * R + k % R];
      int64_t i = 0;
      for (; i + kBlock <= width; i += kBlock) {
        T sums[kBlock];
        for (int k = 0; k < kBlock; ++k) sums[k] = from[i + k] + start[k];
        std::copy_n(sums, kBlock, to + i);
      }
      for (int k = 0; i + k < width; ++k) to[i + k] = from[i + k] + start[k];
    }
  };
  const auto run = [](int64_t first, int64_t end, void* state) {
    (*static_cast<decltype(fill)*>(state))(first, end);
  };
  device.run(workers, run, &fill);
}

Tensor stock_affine_grid(const Tensor& theta, at::IntArrayRef size, bool align_corners) {
  RECORD_FUNCTION("gridwarp::affine_grid_generator", c10::ArrayRef<const c10::IValue>{});
  const int64_t rank = theta.size(1);
  const auto terms = [&](int64_t column) {
    return axis_terms(theta, column, size[size.size() - 1 - column], align_corners);
  };
  Tensor starts = terms(1);
  if (rank == 3) starts = (starts.unsqueeze(1) + terms(2).unsqueeze(2)).flatten(1, 2);
  starts = (starts + theta.select(2, rank).unsqueeze(1)).contiguous();

  at::DimVector shape{size[0]};
  shape.append(size.begin() + 2, size.end());
  shape.push_back(rank);
  Tensor grid = theta.new_empty(shape);
  ops::advise_huge_pages(grid);
  const auto add = theta.scalar_type() == at::kFloat
                       ? (rank == 2 ? add_lines<float, 2> : add_lines<float, 3>)
                       : (rank == 2 ? add_lines<double, 2> : add_lines<double, 3>);
  add(terms(0), starts, grid);
  return grid;
}

void affine_grid_generator(const Call& call) {
  const Tensor& theta = call.tensor(0);
  const auto size = call[1].toDimVector();
  const int64_t rank = std::ssize(size) - 2;
  if (!is_plain_matrix_call(theta, size) || !theta.sizes().equals({size[0], rank, rank + 1})) {
    return call.leave(kOtherForm);
  }
  if (!is_worth_it(size)) return call.leave(kNoGain);
  call.give({stock_affine_grid(theta, size, call[2].toBool())});
}

// This operator is a composite, so autograd is the last to see it whole. Whatever records a program
// must get stock's parts of it.
void affine_grid_generator_backward(const Call& call) {
  const Tensor& grad = call.tensor(0);
  if (at::isTensorSubclassLike(grad) || grad.layout() != at::kStrided)
    return call.leave(kOtherForm);
  const auto size = call[1].toDimVector();
  const int64_t rank = std::ssize(size) - 2;
  if (!is_plain_matrix_call(grad, size) || grad.dim() != rank + 2 || grad.size(0) != size[0] ||
      grad.sizes().slice(1, rank) != at::IntArrayRef(size).slice(2) || grad.size(-1) != rank) {
    return call.leave(kOtherForm);
  }
  if (!is_worth_it(size)) return call.leave(kNoGain);
  // Stock's result is the transpose of a contiguous product.
  call.give({ops::affine_grid_adjoint(grad, call[2].toBool()).mT().contiguous().mT()});
}

}  // namespace

std::vector<Override> affine_grid_overrides() {
  return {{"affine_grid_generator", affine_grid_generator, /*is_for_autograd=*/false,
           /*is_for_cpu_alone=*/true},
          {"affine_grid_generator_backward", affine_grid_generator_backward,
           /*is_for_autograd=*/true, /*is_for_cpu_alone=*/true}};
}

}  // namespace gridwarp::patch
