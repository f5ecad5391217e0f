// How a kernel variant reads, writes and accumulates N channels at a time.
#pragma once

#include "cuda/channels.h"

namespace gridwarp::cuda {

// How many floats one atomic instruction can add.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
constexpr int kAtomicFloats = 1;
#else
constexpr int kAtomicFloats = 4;
#endif

template <class Sum, class F, int N>
GRIDWARP_DEVICE void add_atomically(Sum* to, F weight, const Pack<F, N>& values) {
  constexpr int kStep = smaller(N, kAtomicFloats);
  using Terms = std::conditional_t<kStep == 1, Sum, float4>;
  GRIDWARP_UNROLL
  for (int first = 0; first < N; first += kStep) {
    Pack<Sum, kStep> terms;
    GRIDWARP_UNROLL
    for (int i = 0; i < kStep; ++i) terms[i] = static_cast<Sum>(weight * values[first + i]);
    atomicAdd(reinterpret_cast<Terms*>(to + first), bit_cast<Terms>(terms));
  }
}

// The element of the wide kernels, whose type is looked up at run time.
struct AnyElement {};

// Out of line, or every tap would hold a copy of the switch over types.
static __device__ __noinline__ double read_any(const void* element, DType dtype) {
  return read_element(element, dtype, 0);
}

template <class S, int N>
struct Access {
  using Element = S;
  static constexpr int kWidth = N;
  static constexpr bool kAny = std::is_same_v<S, AnyElement>;
  static constexpr bool kWide = kAny || std::is_same_v<S, double>;
  using F = std::conditional_t<kWide, double, float>;
  using I = IndexFor<F>;
  using Sum = std::conditional_t<std::is_same_v<S, double>, double, float>;
  using Values = Pack<F, N>;
  // What a load gives. It is not converted at once, since that would wait for it.
  using Loaded = std::conditional_t<kAny, double, std::conditional_t<N == 1, S, uint4>>;
  static constexpr int kTapRegisters = ceil_div(sizeof(Loaded), 4);

  // The channels must be adjacent and aligned.
  static GRIDWARP_DEVICE Loaded load(const char* from, DType dtype) {
    if constexpr (kAny) {
      return read_any(from, dtype);
    } else {
      return load_constant(reinterpret_cast<const Loaded*>(from));
    }
  }

  // The taps of one sheet. A dropped tap is zero.
  template <class Stencil, class Addresses>
  static GRIDWARP_DEVICE auto load_taps(const Stencil& stencil, const Addresses& address_of,
                                        char* plane, DType dtype) {
    Pack<Loaded, Stencil::kSheetTaps> taps{};
    GRIDWARP_UNROLL
    for (int tap = 0; tap < Stencil::kSheetTaps; ++tap) {
      if (stencil.is_inside(tap)) taps[tap] = load(address_of(plane, tap), dtype);
    }
    return taps;
  }

  static GRIDWARP_DEVICE Values values_of(Loaded loaded) {
    using Elements = Pack<std::conditional_t<kAny, double, S>, N>;
    const auto elements = bit_cast<Elements>(loaded);
    Values values;
    GRIDWARP_UNROLL
    for (int i = 0; i < N; ++i) values[i] = widen<F>(elements[i]);
    return values;
  }

  // The value that storing a float and loading it again would give.
  static GRIDWARP_DEVICE F as_stored(F value, DType dtype) {
    const auto through = [&]<class Stored>(Stored) { return widen<F>(narrow<Stored>(value)); };
    if constexpr (kAny) {
      return with_float(dtype, through);
    } else {
      return through(S{});
    }
  }

  // A point's channels need not be adjacent.
  static GRIDWARP_DEVICE Loaded load_point(const char* from, const Points& view, bool as_vector) {
    if constexpr (N > 1) {
      if (!as_vector) {
        Pack<S, N> elements;
        GRIDWARP_UNROLL
        for (int i = 0; i < N; ++i) {
          elements[i] = load_constant(reinterpret_cast<const S*>(from + i * view.channel_bytes));
        }
        return bit_cast<uint4>(elements);
      }
    }
    return load(from, view.dtype);
  }

  static GRIDWARP_DEVICE void store_point(char* to, const Points& view, bool as_vector,
                                          const Values& values) {
    if constexpr (kAny) {
      write_element(to, view.dtype, 0, values[0]);
    } else {
      Pack<S, N> elements;
      GRIDWARP_UNROLL
      for (int i = 0; i < N; ++i) elements[i] = narrow<S>(values[i]);
      if constexpr (N > 1) {
        if (as_vector) {
          *reinterpret_cast<uint4*>(to) = bit_cast<uint4>(elements);
          return;
        }
      }
      GRIDWARP_UNROLL
      for (int i = 0; i < N; ++i) *reinterpret_cast<S*>(to + i * view.channel_bytes) = elements[i];
    }
  }

  // `dtype` is that of the sums.
  static GRIDWARP_DEVICE void add(char* to, DType dtype, F weight, const Values& values) {
    if constexpr (kAny) {
      if (dtype == DType::f64) return add_atomically(reinterpret_cast<double*>(to), weight, values);
    }
    add_atomically(reinterpret_cast<Sum*>(to), weight, values);
  }
};

// Four blocks are half of what a multiprocessor of an H100 can run, and leave 64 registers to each
// thread. More taps, and doubles, need more registers than that.
template <class A, int T>
constexpr int kResidentBlocks = T <= 2 ? (A::kWide ? 2 : 4) : (A::kWide ? 1 : 2);
#define GRIDWARP_KERNEL_FOR(A, T) GRIDWARP_KERNEL_FITTING((kResidentBlocks<A, T>))

// Calls body(Constant<rank>, Constant<taps>). An uncommon tap count has kernels only for float32
// and for any element, which spares the build most of them.
template <class A, int LeastTaps, class Body>
void with_instance(const Sampling& s, const Body& body) {
  with_rank_and_taps<LeastTaps>(s, [&]<int R, int T>(Constant<R> rank, Constant<T> taps) {
    constexpr bool kHasAll = A::kAny || std::is_same_v<A, Access<float, 1>>;
    if constexpr (kHasAll || (A::kWidth > 1 ? has_vector_samplers(R, T) : is_common_count(T))) {
      body(rank, taps);
    } else {
      no_instance("tap count", T);
    }
  });
}

// Calls body(Access) for floating-point data.
template <class Body>
void with_float_access(DType dtype, bool wide, bool vectors, const Body& body) {
  with_float(dtype, [&]<class S>(S) {
    if constexpr (std::is_same_v<S, double>) {
      body(Access<double, 1>{});
    } else if (wide) {
      body(Access<AnyElement, 1>{});
    } else if (vectors) {
      body(Access<S, kVectorBytes / sizeof(S)>{});
    } else {
      body(Access<S, 1>{});
    }
  });
}

// The same for the samplers, among the instances that with_instance() has.
template <class Body>
void with_sampler_access(const Sampling& s, DType dtype, bool wide, bool vectors,
                         const Body& body) {
  if (dtype == DType::f64 && !is_common_count(s.filter.taps)) return body(Access<AnyElement, 1>{});
  with_float_access(dtype, wide, vectors, body);
}

}  // namespace gridwarp::cuda
