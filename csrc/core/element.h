// Stored element types, and their conversion to and from the type that sums are kept in.
#pragma once

#include <cstring>

#include "core/math.h"
#include "core/problem.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// float32 cannot hold every 32-bit integer.
template <class S>
using SumOf = std::conditional_t<std::is_same_v<S, float> || sizeof(S) <= 2, float, double>;

GRIDWARP_INLINE bool is_floating(DType dtype) { return dtype <= DType::bf16; }

GRIDWARP_INLINE int element_bytes(DType dtype) {
  if (dtype == DType::f32 || dtype == DType::i32 || dtype == DType::u32) return 4;
  if (dtype == DType::f64 || dtype == DType::i64 || dtype == DType::u64) return 8;
  return dtype == DType::u8 || dtype == DType::i8 ? 1 : 2;
}

GRIDWARP_INLINE bool sums_in_double(DType dtype) {
  return dtype != DType::f32 && element_bytes(dtype) >= 4;
}

template <class F>
constexpr DType kDTypeOf = std::is_same_v<F, float> ? DType::f32 : DType::f64;

template <class To, class From>
GRIDWARP_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// The next four work on (float, uint32_t) and on vectors of them.
template <class V, class Bits>
GRIDWARP_INLINE V half_from_bits(Bits half) {
  const Bits magnitude = (half & 0x7fffU) << 13U;
  const Bits subnormal = bit_cast<Bits>(bit_cast<V>(magnitude + 0x38800000U) - 0x1p-14F);
  const Bits normal = magnitude >= 0x0f800000U ? magnitude | 0x7f800000U : magnitude + 0x38000000U;
  return bit_cast<V>((magnitude < 0x00800000U ? subnormal : normal) | ((half & 0x8000U) << 16U));
}

template <class Bits, class V>
GRIDWARP_INLINE Bits half_to_bits(V value) {
  const Bits magnitude = bit_cast<Bits>(value) & 0x7fffffffU;
  // Adding 0.5 lets the hardware round at the spacing of subnormal halves.
  const Bits subnormal = bit_cast<Bits>(bit_cast<V>(magnitude) + 0.5F) - 0x3f000000U;
  const Bits normal = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
  const Bits special = magnitude > 0x7f800000U ? Bits{} + 0x7e00U : Bits{} + 0x7c00U;
  const Bits finite = magnitude < 0x38800000U ? subnormal : normal;
  return (magnitude >= 0x47800000U ? special : finite) | ((bit_cast<Bits>(value) >> 16U) & 0x8000U);
}

template <class V, class Bits>
GRIDWARP_INLINE V bfloat_from_bits(Bits bfloat) {
  return bit_cast<V>(bfloat << 16U);
}

template <class Bits, class V>
GRIDWARP_INLINE Bits bfloat_to_bits(V value) {
  const Bits bits = bit_cast<Bits>(value);
  const Bits rounded = (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U;
  return Math<V>::abs(value) >= V{} ? rounded : Bits{} + 0x7fc0U;
}

template <class F, class S>
GRIDWARP_INLINE F widen(S element) {
  if constexpr (std::is_same_v<S, Half>) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(element.bits));
    return value;
#else
    return half_from_bits<float>(uint32_t{element.bits});
#endif
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return bfloat_from_bits<float>(uint32_t{element.bits});
  } else {
    return static_cast<F>(element);
  }
}

template <class S>
constexpr S kHighest = static_cast<S>(~uint64_t{0} >> (64 - 8 * sizeof(S) + std::is_signed_v<S>));
template <class S>
constexpr S kLowest = static_cast<S>(~kHighest<S>);

// Rounds to nearest, ties to even. Integers saturate.
template <class S, class F>
GRIDWARP_INLINE S narrow(F value) {
  if constexpr (std::is_same_v<S, Half>) {
#ifdef __CUDA_ARCH__
    Half half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(static_cast<float>(value)));
    return half;
#else
    return {static_cast<uint16_t>(half_to_bits<uint32_t>(static_cast<float>(value)))};
#endif
  } else if constexpr (std::is_same_v<S, BFloat16>) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    BFloat16 bfloat;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bfloat.bits) : "f"(static_cast<float>(value)));
    return bfloat;
#else
    return {static_cast<uint16_t>(bfloat_to_bits<uint32_t>(static_cast<float>(value)))};
#endif
  } else if constexpr (std::is_integral_v<S>) {
    if (value >= static_cast<F>(kHighest<S>)) return kHighest<S>;
    return static_cast<S>(Math<F>::round_even(larger(value, static_cast<F>(kLowest<S>))));
  } else {
    return static_cast<S>(value);
  }
}

// The rounding of Interpolation::carry, after which narrow() only saturates.
template <class V>
GRIDWARP_INLINE V round_away(V value, double carry = 0.5) {
  const V magnitude = Math<V>::abs(value);
  // Math<V>::floor() is not valid for huge values, which are whole anyway.
  const V whole = magnitude < 0x1p51 ? Math<V>::floor(magnitude + carry) : magnitude;
  return value < 0 ? -whole : whole;
}

// Calls body(S{}) with the type that stores `dtype`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Body>
GRIDWARP_INLINE auto with_float(DType dtype, const Body& body) {
  if (dtype == DType::f32) return body(float{});
  if (dtype == DType::f16) return body(Half{});
  if (dtype == DType::bf16) return body(BFloat16{});
#ifndef __CUDA_ARCH__
  if (dtype != DType::f64) no_instance("dtype", static_cast<int>(dtype));
#endif
  return body(double{});
}

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Body>
GRIDWARP_INLINE auto with_integer(DType dtype, const Body& body) {
  if (dtype == DType::i8) return body(int8_t{});
  if (dtype == DType::i16) return body(int16_t{});
  if (dtype == DType::i32) return body(int32_t{});
  if (dtype == DType::i64) return body(int64_t{});
  if (dtype == DType::u16) return body(uint16_t{});
  if (dtype == DType::u32) return body(uint32_t{});
  if (dtype == DType::u64) return body(uint64_t{});
#ifndef __CUDA_ARCH__
  if (dtype != DType::u8) no_instance("dtype", static_cast<int>(dtype));
#endif
  return body(uint8_t{});
}

template <class Body>
GRIDWARP_INLINE auto with_element(DType dtype, const Body& body) {
  return is_floating(dtype) ? with_float(dtype, body) : with_integer(dtype, body);
}

// Calls body with an unsigned integer as wide as `dtype`, for code that only copies.
template <class Body>
void with_bits(DType dtype, const Body& body) {
  switch (element_bytes(dtype)) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

template <class F>
GRIDWARP_INLINE F read_float(const void* data, DType dtype, int64_t index) {
  return with_float(dtype, [&](auto type) GRIDWARP_LAMBDA {
    return widen<F>(static_cast<const decltype(type)*>(data)[index]);
  });
}

template <class F>
GRIDWARP_INLINE void write_float(void* data, DType dtype, int64_t index, F value) {
  with_float(dtype, [&](auto type) GRIDWARP_LAMBDA {
    static_cast<decltype(type)*>(data)[index] = narrow<decltype(type)>(value);
  });
}

GRIDWARP_INLINE double read_element(const void* data, DType dtype, int64_t index) {
  return with_element(dtype, [&](auto type) GRIDWARP_LAMBDA {
    return widen<double>(static_cast<const decltype(type)*>(data)[index]);
  });
}

GRIDWARP_INLINE void write_element(void* data, DType dtype, int64_t index, double value) {
  with_element(dtype, [&](auto type) GRIDWARP_LAMBDA {
    static_cast<decltype(type)*>(data)[index] = narrow<decltype(type)>(value);
  });
}

// The bits that store `value` as `dtype`, in the low bytes.
GRIDWARP_INLINE uint64_t element_bits(DType dtype, double value) {
  return with_element(dtype, [&](auto type) GRIDWARP_LAMBDA {
    const auto element = narrow<decltype(type)>(value);
    uint64_t bits = 0;
    memcpy(&bits, &element, sizeof(element));
    return bits;
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
