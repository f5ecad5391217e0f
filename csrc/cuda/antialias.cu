// The antialiased warp and its adjoint: a thread takes a point and a few channels, tap by tap.
#include "core/antialiased_point.h"
#include "cuda/divider.h"
#include "cuda/fill.h"
#include "cuda/fixed_sums.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

// What the points of an item share. A projective map has another footprint at each point.
template <class F>
struct ItemMap {
  Matrix<double> matrix;
  Footprint<F> footprint;
};

template <class F>
struct WarpJob {
  AntialiasedWarp<F> warp;
  Coordinates coords;
  ItemMap<F>* maps;
  int64_t channels, groups, count;  // of threads, numbered by item, group of channels and point
  Image image;
  View values;
  Fill<F> fill;
  FixedSums sums;  // null unless the scatter is deterministic
};

template <int R, class F>
GRIDWARP_KERNEL_FITTING(1)
item_map_kernel(const __grid_constant__ WarpJob<F> job) {
  if (thread_number() >= job.coords.batch) return;
  const Matrix<double> matrix = read_matrix<double>(job.coords, thread_number());
  job.maps[thread_number()] = {matrix, job.warp.template footprint<R>(matrix, {0, 0, 0})};
}

// A thread's share of the work.
struct Share {
  int64_t item, channel, point;
  int channels;
};

template <class F>
GRIDWARP_DEVICE Share own_share(const WarpJob<F>& job) {
  const int64_t group = thread_number() / job.coords.points;
  const int64_t channel = group % job.groups * kChannelsAtOnce;
  return {group / job.groups, channel, thread_number() % job.coords.points,
          static_cast<int>(smaller<int64_t>(kChannelsAtOnce, job.channels - channel))};
}

template <int R, class F>
GRIDWARP_DEVICE AntialiasedPoint<R, F> point_of(const WarpJob<F>& job, const Share& own) {
  const ItemMap<F>& map = job.maps[job.coords.batch > 1 ? own.item : 0];
  const PointIndex index = unravel<R>(job.coords, own.point);
  Footprint<F> footprint = map.footprint;
  if (R == 2 && job.warp.is_projective)
    footprint = job.warp.template footprint<2>(map.matrix, index);
  return {job.warp, footprint, job.warp.template pixel<R>(map.matrix, index)};
}

template <int R, class F>
GRIDWARP_KERNEL_FITTING(1)
antialiased_sample_kernel(const __grid_constant__ WarpJob<F> job) {
  if (thread_number() >= job.count) return;
  const Share own = own_share(job);
  const auto point = point_of<R>(job, own);
  Pack<F, kChannelsAtOnce> fill{};
  GRIDWARP_UNROLL
  for (int c = 0; c < kChannelsAtOnce; ++c) {
    if (c < own.channels) fill[c] = job.fill.of(own.channel + c);
  }
  with_element(job.image.dtype, [&]<class S>(S) {
    if constexpr (std::is_same_v<SumOf<S>, F>) {
      const S* planes =
          static_cast<const S*>(job.image.data) + index_of(job.image, own.item, own.channel);
      const auto sums = point.gather(job.image, fill, own.channels, [&](int64_t offset, int c) {
        return widen<F>(planes[offset + c * job.image.channel_stride]);
      });
      S* results =
          static_cast<S*>(job.values.data) + index_of(job.values, own.item, own.channel, own.point);
      GRIDWARP_UNROLL
      for (int c = 0; c < kChannelsAtOnce; ++c) {
        if (c < own.channels) results[c * job.values.channel_stride] = narrow<S>(sums[c]);
      }
    }
  });
}

template <int R, class F>
GRIDWARP_KERNEL_FITTING(1)
antialiased_scatter_kernel(const __grid_constant__ WarpJob<F> job) {
  if (thread_number() >= job.count) return;
  const Share own = own_share(job);
  const F* values = static_cast<const F*>(job.values.data) +
                    index_of(job.values, own.item, own.channel, own.point);
  point_of<R>(job, own).scatter(job.image, [&](int64_t offset, F weight, int64_t) {
    GRIDWARP_NO_UNROLL
    for (int c = 0; c < own.channels; ++c) {
      const int64_t at = index_of(job.image, own.item, own.channel + c) + offset;
      const F term = weight * load_constant(values + c * job.values.channel_stride);
      if (job.sums.high != nullptr) {
        add_term(job.sums, at, term);
      } else {
        atomicAdd(static_cast<F*>(job.image.data) + at, term);
      }
    }
  });
}

// Calls body(Constant<rank>, WarpJob) once the items' maps are on their way.
template <class Body>
void with_job(const Sampling& s, const Image& image, const View& values, Runtime& runtime,
              const Body& body) {
  const auto run = [&]<class F>(F) {
    const int64_t groups = ceil_div(s.channels, kChannelsAtOnce);
    const WarpJob<F> job{AntialiasedWarp<F>(s),
                         s.coords,
                         scratch_array<ItemMap<F>>(runtime, s.coords.batch),
                         s.channels,
                         groups,
                         s.batch * groups * s.coords.points,
                         image,
                         values,
                         upload_fill<F>(s, runtime),
                         {}};
    with_constant<2, 3>("rank", s.coords.rank, [&]<int R>(Constant<R> rank) {
      launch_over(item_map_kernel<R, F>, job, s.coords.batch, runtime);
      body(rank, job);
    });
  };
  sums_in_double(image.dtype) ? run(double{}) : run(float{});
}

}  // namespace

void sample_antialiased(const Sampling& s, const Image& input, const View& output,
                        Runtime& runtime) {
  with_job(s, input, output, runtime, [&]<int R, class F>(Constant<R>, const WarpJob<F>& job) {
    launch_over(antialiased_sample_kernel<R, F>, job, job.count, runtime);
  });
}

void scatter_antialiased(const Sampling& s, const Backward& b, Runtime& runtime) {
  const Image& image = b.grad_input;
  const int64_t count = s.image_batch * s.channels * pixel_count(s);
  with_job(s, image, b.grad_output, runtime, [&]<int R, class F>(Constant<R>, WarpJob<F> job) {
    const auto scatter = [&](FixedSums sums) {
      job.sums = sums;
      launch_over(antialiased_scatter_kernel<R, F>, job, job.count, runtime);
    };
    if (!runtime.deterministic) {
      zero(image.data, count * element_bytes(image.dtype), runtime);
      return scatter({});
    }
    // Padding can bring a whole window onto one pixel. No call that ends has more terms than the
    // cap.
    const double window = std::pow(s.filter.taps * kMostShrink + 2, R);
    const int64_t points = s.batch / s.image_batch * s.coords.points;
    const double terms = smaller(window * static_cast<double>(points), 0x1p44);
    sum_in_fixed_point<F>(image.data, image.dtype, count, static_cast<int64_t>(terms), runtime,
                          scatter);
  });
}

}  // namespace gridwarp::cuda
