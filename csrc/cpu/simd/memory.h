// Loads and stores of consecutive elements, converting between storage and arithmetic types.
#pragma once

#include "cpu/simd/simd.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Keeps an address in one register, so that each read is a single indexed load.
template <class T>
GRIDWARP_INLINE T opaque(T address) {
  asm("" : "+r"(address));
  return address;
}

template <class V>
GRIDWARP_INLINE V load_bytes(const void* from) {
  V v;
  memcpy(&v, from, sizeof(V));
  return v;
}

// A typed store, which unlike memcpy does not make the compiler reload every pointer and size.
template <class V>
GRIDWARP_INLINE void store_lanes(void* to, V v) {
  struct __attribute__((packed)) Unaligned {
    V value;
  };
  static_cast<Unaligned*>(to)->value = v;
}

template <class S, int N>
GRIDWARP_INLINE Vec<int32_t, N> extend(Vec<S, N> v) {
#ifdef __AVX2__
  // GCC would split these into halves.
  if constexpr (N == 8 && sizeof(S) == 1) {
    const __m128i bytes = _mm_cvtsi64_si128(bit_cast<int64_t>(v));
    return bit_cast<Vec<int32_t, N>>(std::is_signed_v<S> ? _mm256_cvtepi8_epi32(bytes)
                                                         : _mm256_cvtepu8_epi32(bytes));
  }
  if constexpr (N == 8 && sizeof(S) == 2) {
    const auto words = bit_cast<__m128i>(v);
    return bit_cast<Vec<int32_t, N>>(std::is_signed_v<S> ? _mm256_cvtepi16_epi32(words)
                                                         : _mm256_cvtepu16_epi32(words));
  }
#endif
  return convert<int32_t>(v);
}

// Every value must fit S.
template <class S, int N>
GRIDWARP_INLINE Vec<S, N> truncate(Vec<int32_t, N> v) {
#ifdef __AVX2__
  if constexpr (N == 8 && std::is_unsigned_v<S>) {
    const __m128i words =
        _mm_packus_epi32(bit_cast<__m128i>(slice<0, 4>(v)), bit_cast<__m128i>(slice<4, 4>(v)));
    if constexpr (sizeof(S) == 2) return bit_cast<Vec<S, N>>(words);
    if constexpr (sizeof(S) == 1) {
      return bit_cast<Vec<S, N>>(_mm_cvtsi128_si64(_mm_packus_epi16(words, words)));
    }
  }
#endif
  return convert<S>(v);
}

template <int N>
GRIDWARP_INLINE Vec<float, N> widen_halves(Vec<uint16_t, N> halves) {
#ifdef __F16C__
  if constexpr (N == 8) return _mm256_cvtph_ps(bit_cast<__m128i>(halves));
#endif
  return half_from_bits<Vec<float, N>>(bit_cast<Vec<uint32_t, N>>(extend<uint16_t, N>(halves)));
}

template <int N>
GRIDWARP_INLINE Vec<uint16_t, N> narrow_halves(Vec<float, N> v) {
#ifdef __F16C__
  if constexpr (N == 8) return bit_cast<Vec<uint16_t, N>>(_mm256_cvtps_ph(v, 0));
#endif
  return truncate<uint16_t, N>(bit_cast<Vec<int32_t, N>>(half_to_bits<Vec<uint32_t, N>>(v)));
}

template <class V, class S>
GRIDWARP_INLINE V load(const S* from) {
  if constexpr (!Vector<V>) {
    return widen<V>(*from);
  } else {
    using F = LaneOf<V>;
    constexpr int N = kWidth<V>;
    if constexpr (std::is_same_v<S, Half>) {
      return convert<F>(widen_halves<N>(load_bytes<Vec<uint16_t, N>>(from)));
    } else if constexpr (std::is_same_v<S, BFloat16>) {
      const auto bits = extend<uint16_t, N>(load_bytes<Vec<uint16_t, N>>(from));
      return convert<F>(bfloat_from_bits<Vec<float, N>>(bit_cast<Vec<uint32_t, N>>(bits)));
    } else if constexpr (sizeof(S) < 4) {
      return convert<F>(extend<S, N>(load_bytes<Vec<S, N>>(from)));
    } else {
      return convert<F>(load_bytes<Vec<S, N>>(from));
    }
  }
}

template <class S, class V>
GRIDWARP_INLINE void store(S* to, V v) {
  if constexpr (!Vector<V>) {
    *to = narrow<S>(v);
  } else {
    constexpr int N = kWidth<V>;
    if constexpr (std::is_same_v<S, Half>) {
      store_lanes(to, narrow_halves<N>(convert<float>(v)));
    } else if constexpr (std::is_same_v<S, BFloat16>) {
      const auto bits = bfloat_to_bits<Vec<uint32_t, N>>(convert<float>(v));
      store_lanes(to, truncate<uint16_t, N>(bit_cast<Vec<int32_t, N>>(bits)));
    } else if constexpr (std::is_floating_point_v<S> || std::is_same_v<S, LaneOf<V>>) {
      store_lanes(to, convert<S>(v));
    } else if constexpr (sizeof(S) < 4) {
      const V whole =
          Math<V>::round_even(clamp(v, broadcast<V>(kLowest<S>), broadcast<V>(kHighest<S>)));
      store_lanes(to, truncate<S, N>(convert<int32_t>(whole)));
    } else {
      for (int i = 0; i < N; ++i) to[i] = narrow<S>(v[i]);
    }
  }
}

// Builds a vector from the Bytes at address(0), address(1) and so on. Plain loads and blends beat
// hardware gathers on AMD, and on Intel since its Downfall microcode.
template <class V, int Bytes, class Address>
GRIDWARP_INLINE V load_pieces(const Address& address, int first = 0) {
  constexpr int kPieces = sizeof(V) / Bytes;
  if constexpr (kPieces == 1) {
    return load_bytes<V>(address(first));
#ifdef __AVX2__
  } else if constexpr (sizeof(V) == 32 && Bytes == 16) {
    return bit_cast<V>(_mm256_loadu2_m128(reinterpret_cast<const float*>(address(first + 1)),
                                          reinterpret_cast<const float*>(address(first))));
  } else if constexpr (sizeof(V) == 32 && Bytes == 8) {
    const auto piece = [&](int i) GRIDWARP_LAMBDA {
      return _mm256_castpd_ps(_mm256_set1_pd(load_bytes<double>(address(first + i))));
    };
    return bit_cast<V>(_mm256_blend_ps(_mm256_blend_ps(piece(0), piece(1), 0x0c),
                                       _mm256_blend_ps(piece(2), piece(3), 0xc0), 0xf0));
  } else if constexpr (sizeof(V) == 32 && Bytes == 4) {
    const auto pair = [&](int i) GRIDWARP_LAMBDA {
      return _mm256_blend_ps(_mm256_set1_ps(load_bytes<float>(address(first + i))),
                             _mm256_set1_ps(load_bytes<float>(address(first + i + 1))), 0xaa);
    };
    return bit_cast<V>(_mm256_blend_ps(_mm256_blend_ps(pair(0), pair(2), 0xcc),
                                       _mm256_blend_ps(pair(4), pair(6), 0xcc), 0xf0));
  } else if constexpr (sizeof(V) == 16 && Bytes == 4) {
    const auto piece = [&](int i) GRIDWARP_LAMBDA {
      return _mm_set_ss(load_bytes<float>(address(first + i)));
    };
    return bit_cast<V>(_mm_insert_ps(
        _mm_insert_ps(_mm_insert_ps(piece(0), piece(1), 0x10), piece(2), 0x20), piece(3), 0x30));
#endif
  } else if constexpr (sizeof(V) <= 16) {
    using Piece = std::conditional_t<Bytes == 8, uint64_t, uint32_t>;
    return bit_cast<V>(generate<Vec<Piece, kPieces>>(
        [&](int i) GRIDWARP_LAMBDA { return load_bytes<Piece>(address(first + i)); }));
  } else {
    using Part = Vec<LaneOf<V>, kWidth<V> / 2>;
    return concat(load_pieces<Part, Bytes>(address, first),
                  load_pieces<Part, Bytes>(address, first + kPieces / 2));
  }
}

// From one quad for each lane of V to one vector for each member of the quads.
template <class V>
GRIDWARP_INLINE Pack<V, 4> transposed_quads(const Vec<LaneOf<V>, 4>* quads) {
  Pack<V, 4> rows;
  GRIDWARP_UNROLL
  for (int k = 0; k < 4; ++k) {
    rows[k] = load_pieces<V, sizeof(*quads)>([&](int quad)
                                                 GRIDWARP_LAMBDA { return quads + 4 * quad + k; });
  }
  return deinterleave_quads(rows);
}

// Stores quad q of `v` at to + q * stride.
template <class V>
GRIDWARP_INLINE void store_quads(LaneOf<V>* to, int64_t stride, V v) {
  [&]<int... Q>(std::integer_sequence<int, Q...>) GRIDWARP_LAMBDA {
    (store_lanes(to + Q * stride, slice<4 * Q, 4>(v)), ...);
  }(std::make_integer_sequence<int, kWidth<V> / 4>{});
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
