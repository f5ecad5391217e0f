// A scatter whose result does not depend on the order of threads.
//
// Integer addition is associative, so terms are summed in 64-bit fixed point. A first pass finds
// the largest exponent among each element's terms and scales that element by it, so a tiny
// gradient beside a huge one keeps its precision. An element that meets inf or NaN collects flags
// in place of a sum.
#include "cuda/access.h"
#include "cuda/locator.h"
#include "cuda/operators.h"

namespace gridwarp::cuda {
namespace {

using Limb = unsigned long long;  // NOLINT(google-runtime-int): the type of atomicAdd

constexpr Limb kPositiveInfinity = 1;
constexpr Limb kNegativeInfinity = 2;

template <class F>
struct Format {
  using Bits = std::conditional_t<sizeof(F) == 4, uint32_t, uint64_t>;
  static constexpr int kFractionBits = sizeof(F) == 4 ? 23 : 52;
  static constexpr int kNonFinite = sizeof(F) == 4 ? 0xff : 0x7ff;
  // |value| < 2^(exponent_of(value) - kBias)
  static constexpr int kBias = kNonFinite / 2 - 1;

  static GRIDWARP_DEVICE int exponent_of(F value) {
    return static_cast<int>(bit_cast<Bits>(value) >> kFractionBits) & kNonFinite;
  }
};

// Indexed like the image.
struct FixedSums {
  Limb* high;
  Limb* low;  // null where `high` is precise enough
  int* exponents;
  int bits;  // that a limb gives to the largest term; the others hold carries
};

template <class F>
struct ScatterJob {
  Places<IndexFor<F>> places;
  Locator<F> locator;
  View values;
  Image image;
  FixedSums sums;
  bool finds_exponents;
};

template <class F>
GRIDWARP_DEVICE void add_term(const FixedSums& sums, int64_t index, F term) {
  const int exponent = sums.exponents[index];
  if (exponent == Format<F>::kNonFinite) {
    // NaN sets both flags, as do opposite infinities.
    if (!is_finite(term)) {
      atomicOr(sums.high + index,
               (term < 0 ? 0 : kPositiveInfinity) | (term > 0 ? 0 : kNegativeInfinity));
    }
    return;
  }
  const auto add = [](Limb* to, F whole) {
    atomicAdd(to, static_cast<Limb>(static_cast<int64_t>(whole)));
  };
  const F scaled = std::scalbn(term, sums.bits - (exponent - Format<F>::kBias));
  const F whole = Math<F>::round_even(scaled);
  add(sums.high + index, whole);
  if (sums.low != nullptr)
    add(sums.low + index, Math<F>::round_even(std::scalbn(scaled - whole, sums.bits)));
}

template <class F, int R, int T>
GRIDWARP_KERNEL fixed_scatter_kernel(const __grid_constant__ ScatterJob<F> job) {
  using I = IndexFor<F>;
  const auto at = job.places.template own<false>();
  if (!at.active) return;
  const auto stencil = job.locator.template stencil<Access<F, 1>, R, T>(at);
  GRIDWARP_NO_UNROLL
  for (I c = at.begin; c < at.end; ++c) {
    const F value = read_float<F>(job.values.data, job.values.dtype,
                                  index_of(job.values, at.slice, c, at.point));
    const int64_t plane = index_of(job.image, at.slice, c);
    stencil.for_sheets(job.image, [&](const Sheet<R, F>& sheet) {
      GRIDWARP_UNROLL
      for (int tap = 0; tap < decltype(stencil)::kSheetTaps; ++tap) {
        const F term = sheet.weight * stencil.weight(tap) * value;
        if (!stencil.is_inside(tap) || term == 0) continue;
        const int64_t index = plane + (sheet.offset + stencil.offset(tap, job.image));
        if (job.finds_exponents) {
          atomicMax(job.sums.exponents + index, Format<F>::exponent_of(term));
        } else {
          add_term(job.sums, index, term);
        }
      }
    });
  }
}

struct FinishJob {
  FixedSums sums;
  Image image;
  int64_t count;
};

template <class F>
GRIDWARP_KERNEL fixed_finish_kernel(const __grid_constant__ FinishJob job) {
  const FixedSums& sums = job.sums;
  const int64_t i = thread_number();
  if (i >= job.count) return;
  const auto as_double = [](Limb limb) { return static_cast<double>(static_cast<int64_t>(limb)); };
  double sum = 0;
  if (sums.exponents[i] == Format<F>::kNonFinite) {
    if ((sums.high[i] & kPositiveInfinity) != 0) sum += HUGE_VAL;
    if ((sums.high[i] & kNegativeInfinity) != 0) sum -= HUGE_VAL;
  } else {
    sum = as_double(sums.high[i]);
    if (sums.low != nullptr) sum += std::scalbn(as_double(sums.low[i]), -sums.bits);
    sum = std::scalbn(sum, sums.exponents[i] - Format<F>::kBias - sums.bits);
  }
  write_float(job.image.data, job.image.dtype, i, sum);
}

template <class F>
void scatter_in(const Sampling& s, const View& values, const Image& image, Runtime& runtime) {
  constexpr int kGuardBits = 10;
  const int64_t most_terms =
      s.batch / s.image_batch * s.coords.points * power(s.filter.taps, s.coords.rank);
  const int bits = 62 - (64 - __builtin_clzll(most_terms));
  const int limbs = bits >= Format<F>::kFractionBits + kGuardBits ? 1 : 2;
  const int64_t count = s.image_batch * s.channels * pixel_count(s);
  const auto bytes = static_cast<int64_t>(count * (limbs * sizeof(Limb) + sizeof(int)));
  auto* memory = static_cast<Limb*>(runtime.scratch(bytes));
  zero(memory, bytes, runtime);
  const FixedSums sums{memory, limbs == 2 ? memory + count : nullptr,
                       reinterpret_cast<int*>(memory + limbs * count), bits};

  const Mapping m = map_threads(s, values, {}, runtime);
  const Locator<F> locator(s, runtime);
  for (const bool finds_exponents : {true, false}) {
    const ScatterJob<F> job{
        places_of<IndexFor<F>>(m), locator, values, image, sums, finds_exponents};
    with_rank_and_taps<1>(s, [&]<int R, int T>(Constant<R>, Constant<T>) {
      launch(fixed_scatter_kernel<F, R, T>, job, m.blocks(), m.chunks, runtime);
    });
  }
  launch_over(fixed_finish_kernel<F>, FinishJob{sums, image, count}, count, runtime);
}

}  // namespace

void scatter_deterministically(const Sampling& s, const View& values, const Image& image,
                               Runtime& runtime) {
  if (image.dtype == DType::f64 || needs_wide(s, image))
    return scatter_in<double>(s, values, image, runtime);
  scatter_in<float>(s, values, image, runtime);
}

}  // namespace gridwarp::cuda
