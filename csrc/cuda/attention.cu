// Deformable attention. A few neighbouring threads share one head of one query: each takes some of
// its channels through all levels and points.
#include <cassert>

#include "core/attention.h"
#include "core/preconditions.h"
#include "cuda/access.h"
#include "cuda/fixed_sums.h"
#include "cuda/operators.h"
#include "cuda/reduce.h"

namespace gridwarp::cuda {
namespace {

struct AttentionJob : Attention {
  HeadView result;  // or its gradient
  HeadView grad_value, grad_locations, grad_weights;
  FixedSums sums;  // indexed like grad_value
  bool result_has_vectors;
  int lane_bits;
};

// What one thread works on.
template <class A, int R>
class QueryHead {
  using F = typename A::F;
  using S = typename A::Element;

 public:
  GRIDWARP_DEVICE explicit QueryHead(const AttentionJob& job) : job_(job) {
    const int64_t count = job.batch * job.queries * job.heads;
    const int64_t own = thread_number() >> job.lane_bits;
    active_ = own < count;
    number_ = smaller(own, count - 1);
    const int64_t row = number_ / job.heads;
    head_ = number_ - row * job.heads;
    item_ = row / job.queries;
    query_ = row - item_ * job.queries;
  }

  // A thread past the end has the last query, and must write nothing.
  GRIDWARP_DEVICE bool is_active() const { return active_; }
  GRIDWARP_DEVICE int lane() const {
    return static_cast<int>(threadIdx.x) & ((1 << job_.lane_bits) - 1);
  }
  // Where a point is in a contiguous tensor of weights.
  GRIDWARP_DEVICE int64_t number_of(int point) const { return number_ * job_.points + point; }

  // Calls body(first) for each run of N channels. Neighbouring lanes have neighbouring runs.
  template <int N = A::kWidth, class Body>
  GRIDWARP_DEVICE void for_channels(const Body& body) const {
    GRIDWARP_NO_UNROLL
    for (int64_t c = lane() * N; c < job_.channels; c += N << job_.lane_bits) body(c);
  }

  // Calls body(point_taps, corner, attention, point).
  template <class Body>
  GRIDWARP_DEVICE void for_points(const Body& body) const {
    int64_t location_at = index_of(job_.locations, item_, query_, head_);
    int64_t weight_at = index_of(job_.weights, item_, query_, head_);
    const Level* next = job_.levels;
    Level level = *next;
    GRIDWARP_NO_UNROLL
    for (int point = 0; point < job_.points; ++point) {
      while (level.end_point <= point) level = *++next;
      Pack<F, R> location;
      with_float(job_.locations.dtype, [&]<class P>(P) {
        const P* components = static_cast<const P*>(job_.locations.data) + location_at;
        GRIDWARP_UNROLL
        for (int a = 0; a < R; ++a) {
          location[a] = widen<F>(load_constant(components + a * job_.component_stride));
        }
      });
      const F attention = read_float<F>(job_.weights.data, job_.weights.dtype, weight_at);
      const AttentionTaps<R, F> point_taps(level, location);
      const auto as_integer = [](F index) {
        return static_cast<uint32_t>(static_cast<int32_t>(index));
      };
      body(point_taps, point_taps.corner(as_integer), attention, point);
      location_at += job_.locations.column_stride;
      weight_at += job_.weights.column_stride;
    }
  }

  // In the values or their gradient.
  GRIDWARP_DEVICE int64_t index_in(const HeadView& values, uint32_t pixel, int64_t channel) const {
    return index_of(values, item_, pixel, head_) + channel * values.column_stride;
  }

  GRIDWARP_DEVICE int64_t result_index(int64_t channel) const {
    return index_of(job_.result, item_, query_, head_) + channel * job_.result.column_stride;
  }

  // A dropped tap is zero.
  GRIDWARP_DEVICE auto load_taps(const AttentionTaps<R, F>& point_taps, uint32_t corner,
                                 int64_t channel) const {
    Pack<typename A::Loaded, 1 << R> taps{};
    GRIDWARP_UNROLL
    for (int tap = 0; tap < 1 << R; ++tap) {
      if (!point_taps.is_inside(tap)) continue;
      const S* pixel = static_cast<const S*>(job_.value.data) +
                       index_in(job_.value, corner + point_taps.offset(tap), channel);
      taps[tap] = A::load(reinterpret_cast<const char*>(pixel), job_.value.dtype);
    }
    return taps;
  }

  template <int N = A::kWidth>
  GRIDWARP_DEVICE Pack<F, N> load_gradient(int64_t channel) const {
    const Points at = result_at(channel);
    if constexpr (N == A::kWidth) {
      return A::values_of(A::load_point(at.data, at, job_.result_has_vectors));
    } else {
      Pack<F, N> values;
      GRIDWARP_UNROLL
      for (int i = 0; i < N; ++i) {
        values[i] = widen<F>(Access<S, 1>::load(at.data + i * at.channel_bytes, at.dtype));
      }
      return values;
    }
  }

  GRIDWARP_DEVICE void store_result(int64_t channel, const typename A::Values& sums) const {
    const Points at = result_at(channel);
    A::store_point(at.data, at, job_.result_has_vectors, sums);
  }

 private:
  GRIDWARP_DEVICE Points result_at(int64_t channel) const {
    const HeadView& result = job_.result;
    constexpr int64_t kBytes = sizeof(S);
    return {static_cast<char*>(result.data) + result_index(channel) * kBytes,
            result.dtype,
            0,
            result.column_stride * kBytes,
            0,
            0};
  }

  const AttentionJob& job_;
  int64_t number_, item_, query_, head_;
  bool active_;
};

template <class A, int R>
GRIDWARP_KERNEL attend_kernel(const __grid_constant__ AttentionJob job) {
  using F = typename A::F;
  const QueryHead<A, R> own(job);
  if (!own.is_active()) return;
  own.for_channels([&](int64_t c) {
    typename A::Values sums{};
    own.for_points([&](const auto& point_taps, uint32_t corner, F attention, int) {
      const auto taps = own.load_taps(point_taps, corner, c);
      GRIDWARP_UNROLL
      for (int tap = 0; tap < 1 << R; ++tap) {
        const F weight = point_taps.weight(tap, attention);
        const auto pixel = A::values_of(taps[tap]);
        GRIDWARP_UNROLL
        for (int i = 0; i < A::kWidth; ++i) sums[i] = mul_add(weight, pixel[i], sums[i]);
      }
    });
    own.store_result(c, sums);
  });
}

// The lanes of a query sum its points' gradients together, so no thread may leave.
template <class A, int R>
GRIDWARP_KERNEL attend_backward_kernel(const __grid_constant__ AttentionJob job) {
  using F = typename A::F;
  const QueryHead<A, R> own(job);
  const bool differentiates =
      job.grad_locations.data != nullptr || job.grad_weights.data != nullptr;
  const bool scatters = job.grad_value.data != nullptr && own.is_active();
  own.for_points([&](const auto& point_taps, uint32_t corner, F attention, int point) {
    // One loop for both would keep two addresses for each tap in registers.
    if (scatters) {
      // A lane takes only what one instruction adds, so that a warp leaves no gaps in sectors.
      constexpr int kAdded = smaller(A::kWidth, kAtomicFloats);
      own.template for_channels<kAdded>([&](int64_t c) {
        const auto grad = own.template load_gradient<kAdded>(c);
        GRIDWARP_UNROLL
        for (int tap = 0; tap < 1 << R; ++tap) {
          if (!point_taps.is_inside(tap)) continue;
          F* sum = static_cast<F*>(job.grad_value.data) +
                   own.index_in(job.grad_value, corner + point_taps.offset(tap), c);
          add_atomically(sum, point_taps.weight(tap, attention), grad);
        }
      });
    }
    if (!differentiates) return;
    Pack<F, 1 << R> dots{};
    own.for_channels([&](int64_t c) {
      const auto grad = own.load_gradient(c);
      const auto taps = own.load_taps(point_taps, corner, c);
      GRIDWARP_UNROLL
      for (int tap = 0; tap < 1 << R; ++tap) {
        const auto pixel = A::values_of(taps[tap]);
        GRIDWARP_UNROLL
        for (int i = 0; i < A::kWidth; ++i) dots[tap] = mul_add(grad[i], pixel[i], dots[tap]);
      }
    });
    const auto gradients = point_taps.gradients(dots, attention);
    GRIDWARP_UNROLL
    for (int k = 0; k <= R; ++k) {
      const F total = sum_across_lanes(gradients[k], 1 << job.lane_bits);
      const HeadView& to = k < R ? job.grad_locations : job.grad_weights;
      if (to.data == nullptr || !own.is_active() || own.lane() != 0) continue;
      write_float(to.data, to.dtype, k < R ? own.number_of(point) * R + k : own.number_of(point),
                  total);
    }
  });
}

template <class F, int R>
GRIDWARP_KERNEL attend_fixed_scatter_kernel(const __grid_constant__ AttentionJob job) {
  const QueryHead<Access<F, 1>, R> own(job);
  if (!own.is_active()) return;
  own.for_channels([&](int64_t c) {
    const F grad = read_float<F>(job.result.data, job.result.dtype, own.result_index(c));
    own.for_points([&](const auto& point_taps, uint32_t corner, F attention, int) {
      GRIDWARP_UNROLL
      for (int tap = 0; tap < 1 << R; ++tap) {
        if (!point_taps.is_inside(tap)) continue;
        add_term(job.sums, own.index_in(job.grad_value, corner + point_taps.offset(tap), c),
                 point_taps.weight(tap, attention) * grad);
      }
    });
  });
}

AttentionJob job_of(const Attention& a, const HeadView& result, Runtime& runtime) {
  assert(is_valid(a));
  AttentionJob job{a, result, {}, {}, {}, {}, has_vectors(a, result), 0};
  job.levels = levels_on_device(a, runtime);
  return job;
}

// `width` is the number of channels in one access.
void launch_on_queries(void (*kernel)(AttentionJob), AttentionJob job, int width,
                       const Runtime& runtime) {
  while (width << job.lane_bits < job.channels && 1 << job.lane_bits < kWarpThreads)
    ++job.lane_bits;
  launch_over(kernel, job, job.batch * job.queries * job.heads << job.lane_bits, runtime);
}

// Calls body(Access, Constant<rank>).
template <class Body>
void with_attention_instance(const Attention& a, const Body& body) {
  with_float_access(a.value.dtype, false, has_vectors(a, a.value), [&]<class A>(A access) {
    if constexpr (!A::kAny) with_attention_rank(a, [&](auto rank) { body(access, rank); });
  });
}

int64_t value_count(const Attention& a) { return a.batch * a.pixels * a.heads * a.channels; }

template <class F>
void scatter_in_fixed_point(AttentionJob job, Runtime& runtime) {
  const HeadView& to = job.grad_value;
  sum_in_fixed_point<F>(to.data, to.dtype, value_count(job), job.queries * job.points, runtime,
                        [&](FixedSums sums) {
                          job.sums = sums;
                          with_attention_rank(job, [&]<int R>(Constant<R>) {
                            launch_on_queries(attend_fixed_scatter_kernel<F, R>, job, 1, runtime);
                          });
                        });
}

}  // namespace

void attend(const Attention& a, const HeadView& output, Runtime& runtime) {
  const AttentionJob job = job_of(a, output, runtime);
  with_attention_instance(a, [&]<class A, int R>(A, Constant<R>) {
    launch_on_queries(attend_kernel<A, R>, job, A::kWidth, runtime);
  });
}

void attend_backward(const Attention& a, const AttentionBackward& b, Runtime& runtime) {
  AttentionJob job = job_of(a, b.grad_output, runtime);
  job.grad_value = b.grad_value;
  job.grad_locations = b.grad_locations;
  job.grad_weights = b.grad_weights;
  const bool in_double = a.value.dtype == DType::f64;
  void*& sums = job.grad_value.data;
  if (sums != nullptr && runtime.deterministic) {
    in_double ? scatter_in_fixed_point<double>(job, runtime)
              : scatter_in_fixed_point<float>(job, runtime);
    if (b.grad_locations.data == nullptr && b.grad_weights.data == nullptr) return;
    sums = nullptr;
  }
  const bool converts = sums != nullptr && element_bytes(a.value.dtype) == 2;
  if (converts) sums = scratch_array<float>(runtime, value_count(a));
  if (sums != nullptr) zero(sums, value_count(a) * (in_double ? 8 : 4), runtime);
  with_attention_instance(a, [&]<class A, int R>(A, Constant<R>) {
    launch_on_queries(attend_backward_kernel<A, R>, job, A::kWidth, runtime);
  });
  if (converts) convert_sums(sums, b.grad_value.data, b.grad_value.dtype, value_count(a), runtime);
}

}  // namespace gridwarp::cuda
