// The backward pass and splat: the fused kernel, its variant, and the copies that it needs.
#include "cuda/differentiate.h"
#include "cuda/operators.h"
#include "cuda/scatter.h"

namespace gridwarp::cuda {
namespace {

template <class A, int R, int T>
GRIDWARP_KERNEL_FOR(A, T)
backward_kernel(const __grid_constant__ BackwardJob<typename A::F> job) {
  constexpr bool kHasLanes = A::kWidth > 1;
  // Warps and blocks sum the gradient together, so a thread without a point may not leave. It adds
  // zero for the last point.
  auto at = job.places.template own<kHasLanes>();
  at.slice = smaller(at.slice, job.places.slices - 1);
  at.point = smaller(at.point, job.places.points - 1);

  const bool differentiates = T > 1 && job.differentiates;
  Pack<typename A::F, R> gradient{};
  job.locator.template with_stencil<A, R, T>(at, [&](const auto& stencil) {
    if (differentiates) gradient = differentiate<A>(job, at, stencil);
    if (job.scatters) scatter<A>(job, at, stencil);
  });
  if (differentiates) write_gradient<kHasLanes>(job, at, gradient);
}

template <class A>
void launch_backward(const Sampling& s, const Backward& b, Runtime& runtime) {
  using F = typename A::F;
  using I = typename A::I;
  const Coordinates& c = s.coords;
  const bool differentiates = b.grad_coords.data != nullptr;
  const bool matrix = differentiates && is_matrix(c.source);
  const Mapping m = map_threads(s, b.grad_output,
                                {A::kWidth, differentiates && c.batch < s.batch, matrix}, runtime);
  const int64_t parts = m.chunks * m.slices / c.batch;
  const int64_t runs = m.blocks() / m.slices;
  F* partials = nullptr;
  if (matrix || (differentiates && parts > 1)) {
    partials = scratch_array<F>(
        runtime, parts * c.batch * (matrix ? runs * kMatrixEntries : c.rank * c.points));
  }
  const bool writes_points = differentiates && !matrix;
  Locator<F> locator(s, runtime);
  // The interior has no loop over items. A thread with several finds its taps only once anyway.
  if (m.slices < s.batch) locator.disable_interior();
  const BackwardJob<F> job{
      places_of<I>(m),
      locator,
      points_of(b.grad_output, m),
      planes_of<I>(b.input, m),
      planes_of<I>(b.grad_input, m),
      writes_points ? points_of(components_in_axis_order(c, b.grad_coords), m) : Points{},
      differentiates ? upload_fill<F>(s, runtime) : Fill<F>{},
      partials,
      has_vectors(s, b.grad_output),
      differentiates,
      b.grad_input.data != nullptr};
  with_instance<A, 1>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
    launch(backward_kernel<A, R, T>, job, m.blocks(), m.chunks, runtime);
  });
  if (partials != nullptr) sum_partials(c, partials, parts, runs, b.grad_coords, runtime);
}

void backward_with_atomics(const Sampling& s, const Backward& b, Runtime& runtime) {
  const DType dtype = b.grad_output.dtype;
  const bool scatters = b.grad_input.data != nullptr;
  const bool differentiates = b.grad_coords.data != nullptr;
  const bool wide =
      (scatters && needs_wide(s, b.grad_input)) || (differentiates && needs_wide(s, b.input));
  const auto takes_vectors = [&](const Image& image) {
    return has_vectors(s, image) || worth_repacking(s, image);
  };
  const bool vectors =
      !wide && dtype != DType::f64 && has_vector_samplers(s.coords.rank, s.filter.taps) &&
      (!scatters || takes_vectors(b.grad_input)) && (!differentiates || takes_vectors(b.input));

  Backward staged = b;
  if (differentiates && vectors && !has_vectors(s, b.input)) {
    staged.input = channels_last_copy(s, b.input, runtime);
  }
  if (scatters) {
    const DType sum_type = dtype == DType::f64 ? DType::f64 : DType::f32;
    const int64_t bytes = s.image_batch * s.channels * pixel_count(s) * element_bytes(sum_type);
    if (dtype != sum_type || (vectors && !has_vectors(s, b.grad_input))) {
      staged.grad_input =
          dense_image(s, runtime.scratch(bytes), sum_type, vectors || b.grad_input.stride[0] != 1);
    }
    zero(staged.grad_input.data, bytes, runtime);
  }
  with_sampler_access(s, dtype, wide, vectors,
                      [&]<class A>(A) { launch_backward<A>(s, staged, runtime); });
  if (staged.grad_input.data != b.grad_input.data)
    copy_image(s, staged.grad_input, b.grad_input, runtime);
}

}  // namespace

void backward(const Sampling& s, const Backward& b, Runtime& runtime) {
  if (s.antialias) return scatter_antialiased(s, b, runtime);
  if (!runtime.deterministic || b.grad_input.data == nullptr)
    return backward_with_atomics(s, b, runtime);
  scatter_deterministically(s, b.grad_output, b.grad_input, runtime);
  if (b.grad_coords.data == nullptr) return;
  backward_with_atomics(s, {b.grad_output, b.input, {}, b.grad_coords}, runtime);
}

}  // namespace gridwarp::cuda
