// How a kernel variant reads, writes and accumulates N channels at a time.
#pragma once

#include "cuda/plan.h"

namespace gridwarp::cuda {

GRIDWARP_DEVICE void add_four(float* to, float4 terms) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
  atomicAdd(to, terms.x);
  atomicAdd(to + 1, terms.y);
  atomicAdd(to + 2, terms.z);
  atomicAdd(to + 3, terms.w);
#else
  atomicAdd(reinterpret_cast<float4*>(to), terms);
#endif
}

// The element of the wide kernels, whose type is looked up at run time.
struct AnyElement {};

// Out of line, or every tap would hold a copy of the switch over types.
static __device__ __noinline__ double read_any(const void* data, DType dtype, int64_t index) {
  return read_element(data, dtype, index);
}

template <class S, int N>
struct Access {
  static constexpr int kWidth = N;
  static constexpr bool kAny = std::is_same_v<S, AnyElement>;
  static constexpr bool kWide = kAny || std::is_same_v<S, double>;
  using F = std::conditional_t<kWide, double, float>;
  using Index = std::conditional_t<kWide, int64_t, int32_t>;
  using Sum = std::conditional_t<std::is_same_v<S, double>, double, float>;
  using Values = Pack<F, N>;

  // The channels at `start + offset`, which are adjacent and aligned.
  template <class Tensor>
  static GRIDWARP_DEVICE Values read(const Tensor& tensor, int64_t start, Index offset = 0) {
    if constexpr (kAny) {
      return {read_any(tensor.data, tensor.dtype, start + offset)};
    } else if constexpr (N == 1) {
      return {widen<F>((static_cast<const S*>(tensor.data) + start)[offset])};
    } else {
      const S* from = static_cast<const S*>(tensor.data) + start + offset;
      const auto elements = bit_cast<Pack<S, N>>(__ldg(reinterpret_cast<const uint4*>(from)));
      Values values;
      GRIDWARP_UNROLL
      for (int i = 0; i < N; ++i) values[i] = widen<F>(elements[i]);
      return values;
    }
  }

  static GRIDWARP_DEVICE Values read_point(const View& view, int64_t index, bool as_vector) {
    if constexpr (N > 1) {
      if (as_vector) return read(view, index);
    }
    Values values;
    GRIDWARP_UNROLL
    for (int i = 0; i < N; ++i)
      values[i] = Access<S, 1>::read(view, index + i * view.channel_stride)[0];
    return values;
  }

  static GRIDWARP_DEVICE void write_point(const View& view, int64_t index, bool as_vector,
                                          const Values& values) {
    if constexpr (kAny) {
      write_element(view.data, view.dtype, index, values[0]);
    } else {
      S* to = static_cast<S*>(view.data) + index;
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
      for (int i = 0; i < N; ++i) to[i * view.channel_stride] = elements[i];
    }
  }

  static GRIDWARP_DEVICE void add(Sum* to, F weight, const Values& values) {
    if constexpr (N == 1) {
      atomicAdd(to, static_cast<Sum>(weight * values[0]));
    } else {
      GRIDWARP_UNROLL
      for (int i = 0; i < N; i += 4) {
        add_four(to + i, {weight * values[i], weight * values[i + 1], weight * values[i + 2],
                          weight * values[i + 3]});
      }
    }
  }
};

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

}  // namespace gridwarp::cuda
