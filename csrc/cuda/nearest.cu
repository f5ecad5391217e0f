// Nearest copies bits, so it has one kernel per element size.
#include "cuda/fill.h"
#include "cuda/operators.h"
#include "cuda/plan.h"

namespace gridwarp::cuda {
namespace {

template <class F>
struct NearestJob {
  Geometry<F> geometry;
  Mapping mapping;
  Image input;
  View output;
  Fill<uint64_t> fill;
  int element_bytes;
};

// `Bits` is one element, or a vector of channels.
template <class Bits, int R, class F>
GRIDWARP_KERNEL nearest_kernel(const __grid_constant__ NearestJob<F> job) {
  using Index = std::conditional_t<std::is_same_v<F, float>, int32_t, int64_t>;
  const auto at = job.mapping.template place<Index>();
  if (!at.active) return;
  const Stencil<R, 1, F> stencil(job.geometry, at.slice, at.point);
  for (int64_t c = at.channel; c < at.channel_end; c += job.mapping.channel_step()) {
    Bits bits{};
    if (stencil.is_inside(0)) {
      const int64_t from =
          index_of(job.input, at.slice, c) + stencil.template offset<Index>(0, job.input);
      bits = *reinterpret_cast<const Bits*>(static_cast<const char*>(job.input.data) +
                                            from * job.element_bytes);
    } else if constexpr (std::is_integral_v<Bits>) {
      if (stencil.summary.fill_weight != 0) bits = static_cast<Bits>(job.fill.of(c));
    }
    const int64_t to = index_of(job.output, at.slice, c, at.point);
    *reinterpret_cast<Bits*>(static_cast<char*>(job.output.data) + to * job.element_bytes) = bits;
  }
}

template <class F>
void launch_nearest(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  const int bytes = element_bytes(input.dtype);
  const bool vectors = s.fill == nullptr && has_vectors(s, input) && has_vectors(s, output);
  const auto as_bits = [&](double value) { return element_bits(input.dtype, value); };
  const NearestJob<F> job{geometry_of<F>(s),
                          map_threads(s, output, {vectors ? kVectorBytes / bytes : 1}, runtime),
                          input,
                          output,
                          upload_fill<uint64_t>(s, runtime, as_bits),
                          bytes};
  const auto run = [&]<class Bits>(Bits) {
    with_rank(s.coords.rank, [&]<int R>(Constant<R>) {
      launch(nearest_kernel<Bits, R, F>, job, job.mapping.blocks(), job.mapping.chunks, runtime);
    });
  };
  vectors ? run(uint4{}) : with_bits(input.dtype, run);
}

}  // namespace

void sample_nearest(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  if (needs_wide(s, input)) return launch_nearest<double>(s, input, output, runtime);
  launch_nearest<float>(s, input, output, runtime);
}

}  // namespace gridwarp::cuda
