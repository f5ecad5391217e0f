// mode="label": a thread finds the voters of one point, and holds the vote in each of its channels.
#include "core/vote.h"
#include "cuda/locator.h"
#include "cuda/operators.h"
#include "cuda/resize.h"

namespace gridwarp::cuda {
namespace {

// Out of line, or every tap would hold a copy of the switch over types.
__device__ __noinline__ int64_t read_key(const void* label, DType dtype) {
  return with_integer(dtype, [&]<class S>(S) { return key_of(*static_cast<const S*>(label)); });
}

// outside(kReadsZero or kReadsFill, channel) gives the key of a tap outside the image.
template <int R, class Outside>
GRIDWARP_DEVICE void vote(const GatherJob<int64_t>& job, const Place<int64_t>& at,
                          const Pack<Voters<double>, R>& voters, const Outside& outside) {
  constexpr int kTaps = 1 << R;
  Pack<double, R> fractions;
  Pack<int64_t, kTaps> offsets{};
  Pack<int32_t, kTaps> least_index{};
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) {
    fractions[a] = voters[a].fraction;
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const auto index = static_cast<int32_t>(voters[a].index[digit_of<2>(tap, a)]);
      offsets[tap] += larger(index, 0) * job.input.stride[a];
      least_index[tap] = smaller(index, least_index[tap]);
    }
  }
  const Walk planes = job.input.walk(at, at.slice);
  const Walk results = job.output.walk(at, at.slice);
  GRIDWARP_NO_UNROLL
  for (int64_t channel = at.begin; channel < at.end; ++channel) {
    Pack<int64_t, kTaps> keys;
    bool is_unanimous = true;
    GRIDWARP_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      keys[tap] = least_index[tap] < 0 ? outside(least_index[tap], channel)
                                       : read_key(job.input.pixel(planes.at(channel), offsets[tap]),
                                                  job.input.dtype);
      is_unanimous &= keys[tap] == keys[0];
    }
    const int64_t winner = is_unanimous ? keys[0] : elect<R>(keys, fractions);
    with_integer(job.output.dtype, [&]<class S>(S) {
      *reinterpret_cast<S*>(results.at(channel)) = label_of<S>(winner);
    });
  }
}

struct LabelJob : GatherJob<int64_t> {
  Locator<double> locator;
  Fill<int64_t> fill;  // as keys
  int64_t zero_key;
};

template <int R>
GRIDWARP_KERNEL sample_labels_kernel(const __grid_constant__ LabelJob job) {
  const auto at = job.places.own<false>();
  if (!at.active) return;
  const auto pixel = job.locator.pixel<R>(at);
  Pack<Voters<double>, R> voters;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) voters[a] = voters_at(pixel[a], job.locator.axis(a));
  vote(job, at, voters, [&](int kind, int64_t channel) {
    return kind == kReadsFill && job.fill.used ? job.fill.of(channel) : job.zero_key;
  });
}

template <int R>
GRIDWARP_KERNEL resize_labels_kernel(const __grid_constant__ ResizeJob<double, int64_t> job) {
  const auto at = job.places.own<false>();
  if (!at.active) return;
  const auto output = job.pixels.indices<R>(at.point);
  Pack<Voters<double>, R> voters;
  GRIDWARP_UNROLL
  for (int a = 0; a < R; ++a) voters[a] = voters_at(static_cast<double>(output[a]), job.axes[a]);
  vote(job, at, voters, [](int, int64_t) { return int64_t{}; });
}

}  // namespace

void sample_labels(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  const auto as_key = [&](double value) {
    return with_integer(input.dtype, [&]<class S>(S) { return key_of(narrow<S>(value)); });
  };
  const Mapping m = map_threads(s, output, {}, runtime);
  const LabelJob job{gather_job<int64_t>(s, m, input, output),
                     {s, runtime},
                     upload_fill<int64_t>(s, runtime, as_key),
                     as_key(0)};
  with_rank(s.coords.rank, [&]<int R>(Constant<R>) {
    launch(sample_labels_kernel<R>, job, m.blocks(), m.chunks, runtime);
  });
}

void resize_labels(const Resizing& r, Runtime& runtime) {
  const auto [s, input, output] = operands_of(r);
  const Mapping m = map_threads(s, output, {}, runtime);
  const auto job = resize_job<double>(r, gather_job<int64_t>(s, m, input, output));
  with_rank(r.rank, [&]<int R>(Constant<R>) {
    launch(resize_labels_kernel<R>, job, m.blocks(), m.chunks, runtime);
  });
}

}  // namespace gridwarp::cuda
