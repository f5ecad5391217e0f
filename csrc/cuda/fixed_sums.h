// Sums that do not depend on the order of threads.
//
// Integer addition is associative, so terms are summed in 64-bit fixed point. A first pass finds
// the largest exponent among each element's terms and scales that element by it, so a tiny
// gradient beside a huge one keeps its precision. An element that meets inf or NaN collects flags
// in place of a sum.
#pragma once

#include "cuda/launch.h"

namespace gridwarp::cuda {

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

struct FixedSums {
  Limb* high;
  Limb* low;  // null where `high` is precise enough
  int* exponents;
  int bits;              // that a limb gives to the largest term; the others hold carries
  bool finds_exponents;  // in the first pass
};

template <class F>
GRIDWARP_DEVICE void add_term(const FixedSums& sums, int64_t index, F term) {
  if (term == 0) return;
  if (sums.finds_exponents) {
    atomicMax(sums.exponents + index, Format<F>::exponent_of(term));
    return;
  }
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

struct FinishJob {
  FixedSums sums;
  void* data;
  DType dtype;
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
  write_float(job.data, job.dtype, i, sum);
}

// Fills `count` elements with their sums, each of at most `most_terms` terms. scatter(FixedSums)
// launches a kernel that passes every term to add_term().
template <class F, class Scatter>
void sum_in_fixed_point(void* data, DType dtype, int64_t count, int64_t most_terms,
                        Runtime& runtime, const Scatter& scatter) {
  constexpr int kGuardBits = 10;
  const int bits = 62 - (64 - __builtin_clzll(most_terms));
  const int limbs = bits >= Format<F>::kFractionBits + kGuardBits ? 1 : 2;
  const auto bytes = static_cast<int64_t>(count * (limbs * sizeof(Limb) + sizeof(int)));
  auto* memory = static_cast<Limb*>(runtime.scratch(bytes));
  zero(memory, bytes, runtime);
  FixedSums sums{memory, limbs == 2 ? memory + count : nullptr,
                 reinterpret_cast<int*>(memory + limbs * count), bits, true};
  scatter(sums);
  sums.finds_exponents = false;
  scatter(sums);
  launch_over(fixed_finish_kernel<F>, FinishJob{sums, data, dtype, count}, count, runtime);
}

}  // namespace gridwarp::cuda
