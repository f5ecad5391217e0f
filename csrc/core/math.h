// Arithmetic that reads the same on a scalar and on a SIMD vector.
//
// Note [One rounding everywhere]: kernels are compiled without implicit fusing of multiply and
// add. Coordinates never use mul_add, so all back ends find the same pixel. Sums always do, in
// the order of blend.h, so all layouts give the same bits.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

// Each instruction set gets its own namespace, or the linker could keep the AVX copy of an inline
// function for everyone.
#ifndef GRIDWARP_TARGET
#define GRIDWARP_TARGET baseline
#endif

#ifdef __CUDACC__
#define GRIDWARP_INLINE __host__ __device__ __forceinline__
#define GRIDWARP_LAMBDA
#define GRIDWARP_UNROLL _Pragma("unroll")
#define GRIDWARP_NO_UNROLL _Pragma("unroll 1")
#elif defined(__OPTIMIZE__)
#define GRIDWARP_INLINE inline __attribute__((always_inline))
#define GRIDWARP_LAMBDA __attribute__((always_inline))
#define GRIDWARP_UNROLL _Pragma("GCC unroll 16")
#define GRIDWARP_NO_UNROLL _Pragma("GCC unroll 1")
#else
#define GRIDWARP_INLINE inline
#define GRIDWARP_LAMBDA
#define GRIDWARP_UNROLL
#define GRIDWARP_NO_UNROLL
#endif

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// cpu/simd/simd.h specialises this for vectors.
template <class V>
struct Math {
  using Scalar = V;
  static GRIDWARP_INLINE V floor(V x) { return std::floor(x); }
  static GRIDWARP_INLINE V round_even(V x) { return std::rint(x); }
  static GRIDWARP_INLINE V abs(V x) { return std::fabs(x); }
  static GRIDWARP_INLINE V fmod(V x, V period) { return std::fmod(x, period); }
  static GRIDWARP_INLINE bool any(bool mask) { return mask; }
  static GRIDWARP_INLINE V mul_add(V a, V b, V c) {
#if defined(__CUDA_ARCH__) || defined(__FMA__)
    return std::fma(a, b, c);
#else
    return a * b + c;
#endif
  }
};

template <class V>
using MaskOf = decltype(V{} < V{});

template <class V, class S>
GRIDWARP_INLINE V broadcast(S value) {
  return static_cast<typename Math<V>::Scalar>(value) - V{};
}

template <class V>
GRIDWARP_INLINE V mul_add(V a, V b, V c) {
  return Math<V>::mul_add(a, b, c);
}

// Both give `b` when `a` is NaN.
template <class V>
GRIDWARP_INLINE constexpr V larger(V a, V b) {
  return a > b ? a : b;
}

template <class V>
GRIDWARP_INLINE constexpr V smaller(V a, V b) {
  return a < b ? a : b;
}

template <class V>
GRIDWARP_INLINE constexpr V clamp(V x, V low, V high) {
  return smaller(larger(x, low), high);
}

template <class V>
GRIDWARP_INLINE MaskOf<V> is_finite(V x) {
  return x * V{} == V{};
}

GRIDWARP_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

GRIDWARP_INLINE constexpr int power(int base, int exponent) {
  int result = 1;
  for (int i = 0; i < exponent; ++i) result *= base;
  return result;
}

// A few values that stay in registers.
//
// Note [Complete initialisers]: in an arm of `?:`, nvcc 13.0 leaves the members that an initialiser
// omits unset, where C++ makes them zero. So a Pack takes all its values or none, and the tests
// compile the CUDA source with an error for a struct that lacks some.
template <class V, int N>
struct Pack {
  V at[N];

  Pack() = default;
  template <class... Values>
    requires(sizeof...(Values) == N && (std::is_convertible_v<Values, V> && ...))
  GRIDWARP_INLINE Pack(Values... values) : at{static_cast<V>(values)...} {}

  GRIDWARP_INLINE V& operator[](int i) { return at[i]; }
  GRIDWARP_INLINE const V& operator[](int i) const { return at[i]; }
};

// values[k]. Registers cannot be indexed, so that would move a CUDA thread's values to its stack.
template <class V, int N>
GRIDWARP_INLINE V pick(const V (&values)[N], int k) {
  V picked = values[0];
  GRIDWARP_UNROLL
  for (int i = 1; i < N; ++i) picked = k == i ? V{values[i]} : V{picked};
  return picked;
}

template <int N>
using Constant = std::integral_constant<int, N>;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
