// Vectors of bytes: their transposition, and their weighted sums in integers.
#pragma once

#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

using Bytes = Register<uint8_t>;
// AVX2 moves bytes cheaply only within each half of a register.
constexpr int kBlockBytes = 16;

// Within each block, the elements of its lower or upper half in `a` and `b`, in turns.
template <bool Upper, class V>
GRIDWARP_INLINE V zip(V a, V b) {
  return shuffle<kWidth<V>, [](int i) {
    constexpr int kPerBlock = kBlockBytes / sizeof(LaneOf<V>);
    return i - i % kPerBlock + (Upper * kPerBlock + i % kPerBlock) / 2 + i % 2 * kWidth<V>;
  }>(a, b);
}

// Calls write(j, column) with byte j of each block of read(0) to read(15).
template <class Read, class Write>
GRIDWARP_INLINE void transpose_blocks(const Read& read, const Write& write) {
  // Eight rows at a time leave registers to spare.
  const auto eight_rows = [&](int first) GRIDWARP_LAMBDA {
    Pack<Bytes, 8> rows;
    GRIDWARP_UNROLL
    for (int i = 0; i < 8; ++i) rows[i] = read(first + i);
    GRIDWARP_UNROLL
    for (int round = 0; round < 3; ++round) {
      Pack<Bytes, 8> zipped;
      GRIDWARP_UNROLL
      for (int i = 0; i < 4; ++i) {
        zipped[2 * i] = zip<false>(rows[i], rows[i + 4]);
        zipped[2 * i + 1] = zip<true>(rows[i], rows[i + 4]);
      }
      rows = zipped;
    }
    return rows;
  };
  const Pack<Bytes, 8> top = eight_rows(0);
  const Pack<Bytes, 8> bottom = eight_rows(8);
  GRIDWARP_UNROLL
  for (int j = 0; j < 8; ++j) {
    const auto a = bit_cast<Register<uint64_t>>(top[j]);
    const auto b = bit_cast<Register<uint64_t>>(bottom[j]);
    write(2 * j, bit_cast<Bytes>(zip<false>(a, b)));
    write(2 * j + 1, bit_cast<Bytes>(zip<true>(a, b)));
  }
}

// Two weights, which one instruction multiplies with two values and adds.
struct WeightPair {
  int16_t first, second;
};

#ifdef __AVX2__
// The rounded a + (b - a) * share, in lanes of 16 bits. Both halves of `share` hold it times -2^15.
GRIDWARP_INLINE Bytes between(Bytes a, Bytes b, const WeightPair& share) {
  const auto step = [&](Bytes pairs) GRIDWARP_LAMBDA {
    const auto signs = generate<Register<int8_t>>([](int i) { return i % 2 == 0 ? 1 : -1; });
    const __m256i gaps = _mm256_maddubs_epi16(bit_cast<__m256i>(pairs), bit_cast<__m256i>(signs));
    return _mm256_mulhrs_epi16(gaps, _mm256_set1_epi32(load_bytes<int32_t>(&share))) &
           _mm256_set1_epi16(255);
  };
  return a + bit_cast<Bytes>(_mm256_packus_epi16(step(zip<false>(a, b)), step(zip<true>(a, b))));
}
#endif

// A sum of 32 bits for each byte of a vector.
class ByteSums {
  using Ints = Register<int32_t>;

 public:
  GRIDWARP_INLINE explicit ByteSums(int shift) : shift_(shift) {
    const Ints half = Ints{} + (1 << (shift - 1));
    sums_ = {half, half, half, half};
  }

  GRIDWARP_INLINE void add(Bytes first, Bytes second, const WeightPair& pair) {
    const Ints weights = Ints{} + load_bytes<int32_t>(&pair);
    const Bytes lower = zip<false>(first, second);
    const Bytes upper = zip<true>(first, second);
    sums_[0] += dot_pairs(zip<false>(lower, Bytes{}), weights);
    sums_[1] += dot_pairs(zip<true>(lower, Bytes{}), weights);
    sums_[2] += dot_pairs(zip<false>(upper, Bytes{}), weights);
    sums_[3] += dot_pairs(zip<true>(upper, Bytes{}), weights);
  }

  // Shifted down, rounded and clamped.
  GRIDWARP_INLINE Bytes result() const {
#ifdef __AVX2__
    const auto part = [&](int i) GRIDWARP_LAMBDA {
      return _mm256_srav_epi32(bit_cast<__m256i>(sums_[i]), _mm256_set1_epi32(shift_));
    };
    return bit_cast<Bytes>(_mm256_packus_epi16(_mm256_packs_epi32(part(0), part(1)),
                                               _mm256_packs_epi32(part(2), part(3))));
#elif defined(__SSE2__)
    const auto part = [&](int i) GRIDWARP_LAMBDA { return bit_cast<__m128i>(sums_[i] >> shift_); };
    return bit_cast<Bytes>(
        _mm_packus_epi16(_mm_packs_epi32(part(0), part(1)), _mm_packs_epi32(part(2), part(3))));
#else
    const auto part = [&](int i) GRIDWARP_LAMBDA {
      return bit_cast<Bytes>(clamp<Ints>(sums_[i] >> shift_, Ints{}, Ints{} + UINT8_MAX));
    };
    const auto evens = [](Bytes a, Bytes b) GRIDWARP_LAMBDA {
      return shuffle<kBlockBytes, [](int i) { return 2 * i; }>(a, b);
    };
    return evens(evens(part(0), part(1)), evens(part(2), part(3)));
#endif
  }

 private:
  // Both arguments hold pairs of 16 bits.
  static GRIDWARP_INLINE Ints dot_pairs(Bytes values, Ints weights) {
#ifdef __AVX2__
    return bit_cast<Ints>(_mm256_madd_epi16(bit_cast<__m256i>(values), bit_cast<__m256i>(weights)));
#elif defined(__SSE2__)
    return bit_cast<Ints>(_mm_madd_epi16(bit_cast<__m128i>(values), bit_cast<__m128i>(weights)));
#else
    const auto pairs = bit_cast<Ints>(values);
    return (pairs & UINT16_MAX) * (weights << 16 >> 16) + (pairs >> 16) * (weights >> 16);
#endif
  }

  Pack<Ints, 4> sums_;
  int shift_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
