// Vectors of the instruction set being compiled, on the compiler's vector extensions.
#pragma once

#include <bit>
#include <utility>

#include "core/element.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

#ifdef __AVX2__
constexpr int kRegisterBytes = 32;
#else
constexpr int kRegisterBytes = 16;
#endif

template <class T, int N>
struct VecOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));  // NOLINT: `using` drops the size
};
template <class T, int N>
using Vec = typename VecOf<T, N>::Type;

// Shuffles work on quads of lanes, so a vector has at least one.
template <class F>
constexpr int kLanes = kRegisterBytes / sizeof(F) < 4 ? 4 : kRegisterBytes / sizeof(F);
template <class F>
using Lanes = Vec<F, kLanes<F>>;
// For code that compares or selects, which GCC does one lane at a time in a wider vector.
template <class F>
using Register = Vec<F, kRegisterBytes / sizeof(F)>;

constexpr int kCacheLine = 64;
// Tiles are cut, and their rows padded, in multiples of this. It is a whole number of any vector.
constexpr int kFloatsPerCacheLine = kCacheLine / sizeof(float);

template <class V>
concept Vector = !std::is_arithmetic_v<V>;
template <class V>
using LaneOf = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class V>
constexpr int kWidth = sizeof(V) / sizeof(LaneOf<V>);

// The same, for code that also runs on scalars.
template <class V>
constexpr int kCountIn = 1;
template <Vector V>
constexpr int kCountIn<V> = kWidth<V>;

template <class V, class Lane>
GRIDWARP_INLINE V generate(const Lane& lane) {
  return [&]<int... I>(std::integer_sequence<int, I...>) GRIDWARP_LAMBDA {
    return V{static_cast<LaneOf<V>>(lane(I))...};
  }(std::make_integer_sequence<int, kWidth<V>>{});
}

template <class V>
GRIDWARP_INLINE V lane_numbers() {
  return generate<V>([](int i) GRIDWARP_LAMBDA { return i; });
}

template <class To, class V>
GRIDWARP_INLINE Vec<To, kWidth<V>> convert(V v) {
#ifdef __AVX2__
  // GCC would split these into halves.
  if constexpr (std::is_same_v<To, double> && std::is_same_v<V, Vec<float, 4>>) {
    return _mm256_cvtps_pd(v);
  }
  if constexpr (std::is_same_v<To, double> && std::is_same_v<V, Vec<int32_t, 4>>) {
    return _mm256_cvtepi32_pd(bit_cast<__m128i>(v));
  }
#endif
  return __builtin_convertvector(v, Vec<To, kWidth<V>>);
}

template <class V>
GRIDWARP_INLINE V positive_part(V v) {
#ifdef __AVX2__
  // GCC would compare and mask.
  if constexpr (std::is_same_v<V, Vec<float, 8>>) return _mm256_max_ps(v, V{});
#endif
  return larger(v, V{});
}

// Halves go to the even number. Lanes that do not fit give any value.
template <class V>
GRIDWARP_INLINE Vec<int32_t, kWidth<V>> round_to_ints(V v) {
#ifdef __AVX2__
  if constexpr (std::is_same_v<V, Vec<float, 8>>) {
    return bit_cast<Vec<int32_t, 8>>(_mm256_cvtps_epi32(v));
  }
#endif
  return convert<int32_t>(Math<V>::round_even(v));
}

// Lane i of the N results is lane Pick(i) of `a` followed by `b`.
template <int N, auto Pick, class V>
GRIDWARP_INLINE auto shuffle(V a, V b) {
  if constexpr (kRegisterBytes == 16 && sizeof(LaneOf<V>) == 8 && N == 4) {
    // GCC would move the lanes of two registers one at a time, through memory.
    using Pair = Vec<LaneOf<V>, 2>;
    const auto in = bit_cast<Pack<Pair, kWidth<V>>>(Pack<V, 2>{a, b});
    const auto pair = [&]<int I, int J>() GRIDWARP_LAMBDA {
      return __builtin_shufflevector(in[I / 2], in[J / 2], I % 2, 2 + J % 2);
    };
    return bit_cast<Vec<LaneOf<V>, 4>>(Pack<Pair, 2>{pair.template operator()<Pick(0), Pick(1)>(),
                                                     pair.template operator()<Pick(2), Pick(3)>()});
  } else {
    return [&]<int... I>(std::integer_sequence<int, I...>) GRIDWARP_LAMBDA {
      return __builtin_shufflevector(a, b, Pick(I)...);
    }(std::make_integer_sequence<int, N>{});
  }
}

template <class V>
GRIDWARP_INLINE auto concat(V low, V high) {
  return shuffle<2 * kWidth<V>, [](int i) { return i; }>(low, high);
}

template <int First, int N, class V>
GRIDWARP_INLINE auto slice(V v) {
  return shuffle<N, [](int i) { return First + i; }>(v, v);
}

// The same shuffle within each quad: 0 to 3 name the lanes of `a`, and 4 to 7 those of `b`.
template <int A, int B, int C, int D, class V>
GRIDWARP_INLINE V shuffle_quads(V a, V b) {
  return shuffle<kWidth<V>, [](int i) {
    const int picks[] = {A, B, C, D};
    return i / 4 * 4 + picks[i % 4] % 4 + picks[i % 4] / 4 * kWidth<V>;
  }>(a, b);
}

// Within each quad, from K-tuples stored one after another to one vector per member.
template <int K, class V>
GRIDWARP_INLINE Pack<V, K> deinterleave_quads(const Pack<V, K>& v) {
  if constexpr (K == 1) {
    return v;
  } else if constexpr (K == 2) {
    return {shuffle_quads<0, 2, 4, 6>(v[0], v[1]), shuffle_quads<1, 3, 5, 7>(v[0], v[1])};
  } else if constexpr (K == 3) {
    const V xy = shuffle_quads<2, 3, 5, 6>(v[1], v[2]);
    const V yz = shuffle_quads<1, 2, 4, 5>(v[0], v[1]);
    return {shuffle_quads<0, 3, 4, 6>(v[0], xy), shuffle_quads<0, 2, 5, 7>(yz, xy),
            shuffle_quads<1, 3, 4, 7>(yz, v[2])};
  } else {
    const V a = shuffle_quads<0, 4, 1, 5>(v[0], v[1]);
    const V b = shuffle_quads<0, 4, 1, 5>(v[2], v[3]);
    const V c = shuffle_quads<2, 6, 3, 7>(v[0], v[1]);
    const V d = shuffle_quads<2, 6, 3, 7>(v[2], v[3]);
    return {shuffle_quads<0, 1, 4, 5>(a, b), shuffle_quads<2, 3, 6, 7>(a, b),
            shuffle_quads<0, 1, 4, 5>(c, d), shuffle_quads<2, 3, 6, 7>(c, d)};
  }
}

template <int K, class V>
GRIDWARP_INLINE Pack<V, K> interleave_quads(const Pack<V, K>& v) {
  if constexpr (K == 2) {
    return {shuffle_quads<0, 4, 1, 5>(v[0], v[1]), shuffle_quads<2, 6, 3, 7>(v[0], v[1])};
  } else if constexpr (K == 3) {
    const V xy = shuffle_quads<0, 2, 4, 6>(v[0], v[1]);
    const V yz = shuffle_quads<1, 3, 5, 7>(v[1], v[2]);
    const V zx = shuffle_quads<0, 2, 5, 7>(v[2], v[0]);
    return {shuffle_quads<0, 2, 4, 6>(xy, zx), shuffle_quads<0, 2, 5, 7>(yz, xy),
            shuffle_quads<1, 3, 5, 7>(zx, yz)};
  } else {
    return deinterleave_quads(v);
  }
}

// Bit i is lane i of a comparison.
template <class Mask>
GRIDWARP_INLINE uint32_t mask_bits(Mask mask) {
  [[maybe_unused]] constexpr bool kNarrow = sizeof(LaneOf<Mask>) == 4;
#ifdef __SSE2__
  if constexpr (sizeof(Mask) > kRegisterBytes) {
    constexpr int kHalf = kWidth<Mask> / 2;
    return mask_bits(slice<0, kHalf>(mask)) | mask_bits(slice<kHalf, kHalf>(mask)) << kHalf;
  } else if constexpr (sizeof(Mask) == 8) {
    return mask_bits(concat(mask, Mask{}));
  } else if constexpr (sizeof(Mask) == 32) {
    return kNarrow ? _mm256_movemask_ps(bit_cast<__m256>(mask))
                   : _mm256_movemask_pd(bit_cast<__m256d>(mask));
  } else {
    return kNarrow ? _mm_movemask_ps(bit_cast<__m128>(mask))
                   : _mm_movemask_pd(bit_cast<__m128d>(mask));
  }
#else
  uint32_t bits = 0;
  for (int i = 0; i < kWidth<Mask>; ++i) bits |= (mask[i] & 1U) << i;
  return bits;
#endif
}

template <class V>
constexpr uint32_t kAllLanes = (1U << kWidth<V>)-1;

// The lanes whose bit is clear.
template <class V>
GRIDWARP_INLINE MaskOf<V> lanes_without(uint32_t bits) {
  using Mask = MaskOf<V>;
  if constexpr (sizeof(V) > kRegisterBytes) {
    using Part = Vec<LaneOf<V>, kWidth<V> / 2>;
    return concat(lanes_without<Part>(bits), lanes_without<Part>(bits >> kWidth<Part>));
  } else {
    // SSE2 cannot compare lanes of 64 bits.
    using Words = Vec<uint32_t, sizeof(V) / 4>;
    const auto own =
        generate<Words>([](int i) GRIDWARP_LAMBDA { return 1 << (i * 4 / sizeof(LaneOf<V>)); });
    return bit_cast<Mask>((own & bits) == 0);
  }
}

template <class V>
GRIDWARP_INLINE V zero_unless(MaskOf<V> mask, V v) {
  return bit_cast<V>(mask & bit_cast<MaskOf<V>>(v));
}

// Adds halves together until N lanes are left.
template <int N, class V>
GRIDWARP_INLINE Vec<LaneOf<V>, N> fold_to(V v) {
  constexpr int kHalf = kWidth<V> / 2;
  if constexpr (kWidth<V> == N) {
    return v;
  } else {
    return fold_to<N>(slice<0, kHalf>(v) + slice<kHalf, kHalf>(v));
  }
}

template <class V>
GRIDWARP_INLINE LaneOf<V> sum_lanes(V v) {
  const auto pair = fold_to<2>(v);
  return pair[0] + pair[1];
}

// The four sums of the lanes of four vectors or scalars.
template <class V>
GRIDWARP_INLINE auto sum_lanes(V a, V b, V c, V d) {
  if constexpr (kCountIn<V> == 1) {
    return Vec<V, 4>{a, b, c, d};
  } else if constexpr (kCountIn<V> == 2) {
    return Vec<LaneOf<V>, 4>{a[0] + a[1], b[0] + b[1], c[0] + c[1], d[0] + d[1]};
  } else {
    const V ab = shuffle_quads<0, 4, 1, 5>(a, b) + shuffle_quads<2, 6, 3, 7>(a, b);
    const V cd = shuffle_quads<0, 4, 1, 5>(c, d) + shuffle_quads<2, 6, 3, 7>(c, d);
    return fold_to<4>(shuffle_quads<0, 1, 4, 5>(ab, cd) + shuffle_quads<2, 3, 6, 7>(ab, cd));
  }
}

template <Vector V>
struct Math<V> {
  using Scalar = LaneOf<V>;
  static constexpr bool kFloat = sizeof(Scalar) == 4;

  // Valid up to twice kExactRange.
  static GRIDWARP_INLINE V round_even(V x) {
#ifdef __AVX2__
    if constexpr (sizeof(V) == 32 && kFloat) return _mm256_round_ps(x, _MM_FROUND_NINT);
    if constexpr (sizeof(V) == 32 && !kFloat) return _mm256_round_pd(x, _MM_FROUND_NINT);
#endif
    constexpr Scalar kNoFraction = kFloat ? 0x1.8p23 : 0x1.8p52;
    return x + kNoFraction - kNoFraction;
  }
  static GRIDWARP_INLINE V floor(V x) {
#ifdef __AVX2__
    if constexpr (sizeof(V) == 32 && kFloat) return _mm256_floor_ps(x);
    if constexpr (sizeof(V) == 32 && !kFloat) return _mm256_floor_pd(x);
#endif
    const V nearest = round_even(x);
    return nearest > x ? nearest - 1 : nearest;
  }
  static GRIDWARP_INLINE V abs(V x) { return zero_unless(~bit_cast<MaskOf<V>>(-V{}), x); }
  // Exact, for finite lanes and a period that is a whole number.
  __attribute__((noinline)) static V fmod(V x, Scalar period) {
    if constexpr (kFloat) {
      constexpr int kHalf = kWidth<V> / 2;
      const auto rest = Math<Vec<double, kHalf>>::template remainders<2>(
          {convert<double>(slice<0, kHalf>(x)), convert<double>(slice<kHalf, kHalf>(x))}, period);
      return concat(convert<float>(rest[0]), convert<float>(rest[1]));
    } else {
      return remainders<1>({x}, period)[0];
    }
  }
  // Long division of doubles. A quotient is never too large, and keeps so few bits that its product
  // with the period is exact.
  template <int K>
  static GRIDWARP_INLINE Pack<V, K> remainders(const Pack<V, K>& x, double period) {
    const double inverse = (1 - 0x1p-50) / period;
    const int64_t kept_bits = -(int64_t{1} << std::bit_width(static_cast<uint64_t>(period)));
    Pack<V, K> rest;
    GRIDWARP_UNROLL
    for (int k = 0; k < K; ++k) rest[k] = abs(x[k]);
    do {
      GRIDWARP_UNROLL
      for (int k = 0; k < K; ++k) {
        const V quotient = bit_cast<V>(bit_cast<MaskOf<V>>(rest[k] * inverse) & kept_bits);
        rest[k] -= (quotient < 0x1p51 ? floor(quotient) : quotient) * period;
      }
    } while (any(larger(rest[0], rest[K - 1]) >= 2 * period));
    GRIDWARP_UNROLL
    for (int k = 0; k < K; ++k) {
      rest[k] = rest[k] >= period ? rest[k] - period : rest[k];
      rest[k] = x[k] < 0 ? -rest[k] : rest[k];
    }
    return rest;
  }
  static GRIDWARP_INLINE bool any(MaskOf<V> mask) { return mask_bits(mask) != 0; }
  static GRIDWARP_INLINE V mul_add(V a, V b, V c) {
#ifdef __FMA__
    if constexpr (sizeof(V) == 32 && kFloat) return _mm256_fmadd_ps(a, b, c);
    if constexpr (sizeof(V) == 32 && !kFloat) return _mm256_fmadd_pd(a, b, c);
    if constexpr (sizeof(V) == 16 && kFloat) return _mm_fmadd_ps(a, b, c);
#endif
    return a * b + c;
  }
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
