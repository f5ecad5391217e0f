// Reads one row of each point's window, for a vector of points. See Note [Windows].
#pragma once

#include "cpu/memory.h"
#include "cpu/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <int N>
GRIDWARP_INLINE Pack<int64_t, N> load_offsets(const int32_t* from) {
  Pack<int64_t, N> offsets;
  GRIDWARP_UNROLL
  for (int i = 0; i < N; ++i) offsets[i] = from[i];
  return offsets;
}

// Keeps a row's address in one register, so that each read is a single indexed load.
template <class T>
GRIDWARP_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Result k holds, for each point, the k-th 32-bit word from address(point).
template <int Words, class Address>
GRIDWARP_INLINE Pack<Lanes<float>, Words> load_words(const Address& address) {
  using V = Lanes<float>;
  constexpr int kFirst = Words >= 4 ? 4 : Words >= 2 ? 2 : 1;
  constexpr int kPerQuad = 4 / kFirst;
  Pack<V, kFirst> tuples;
  GRIDWARP_UNROLL
  for (int k = 0; k < kFirst; ++k) {
    tuples[k] = load_pieces<V, 4 * kFirst>([&](int i) GRIDWARP_LAMBDA {
      return address(i / kPerQuad * 4 + k * kPerQuad + i % kPerQuad);
    });
  }
  tuples = deinterleave_quads(tuples);
  Pack<V, Words> words;
  GRIDWARP_UNROLL
  for (int k = 0; k < kFirst; ++k) words[k] = tuples[k];
  if constexpr (Words > kFirst) {
    const auto rest =
        load_words<Words - kFirst>([&](int i) GRIDWARP_LAMBDA { return address(i) + 4 * kFirst; });
    GRIDWARP_UNROLL
    for (int k = kFirst; k < Words; ++k) words[k] = rest[k - kFirst];
  }
  return words;
}

// The element of type S that starts at `byte` of each lane.
template <class S>
GRIDWARP_INLINE Lanes<float> element_of_word(Lanes<float> word, int byte) {
  using V = Lanes<float>;
  constexpr int N = kWidth<V>;
  const auto bits = bit_cast<Vec<uint32_t, N>>(word);
  if constexpr (std::is_same_v<S, float>) {
    return word;
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    return bit_cast<V>(byte == 0 ? bits << 16U : bits & 0xffff0000U);
  } else if constexpr (std::is_same_v<S, Half>) {
#ifdef __F16C__
    const auto halves = bit_cast<Vec<uint16_t, 2 * N>>(word);
    const auto sorted = shuffle<2 * N, [](int i) { return i % N * 2 + i / N; }>(halves, halves);
    return widen_halves<N>(byte == 0 ? slice<0, N>(sorted) : slice<N, N>(sorted));
#else
    return half_from_bits<V>(bits >> (8 * byte));
#endif
  } else if constexpr (std::is_unsigned_v<S>) {
    return convert<float>(bit_cast<Vec<int32_t, N>>((bits >> (8 * byte)) & kHighest<S>));
  } else {
    constexpr int kSpare = 32 - 8 * sizeof(S);
    return convert<float>(bit_cast<Vec<int32_t, N>>(bits << (kSpare - 8 * byte)) >> kSpare);
  }
}

// Result k * max(G, 1) + g holds tap k of channel g. G is a pixel_group().
template <class S, int T, int G, int N>
GRIDWARP_INLINE auto load_row(const S* plane, const Window& window, int row,
                              const Pack<int64_t, N>& offsets) {
  using F = SumOf<S>;
  using V = Lanes<F>;
  Pack<V, T*(G > 0 ? G : 1)> taps;
  if constexpr (G == 0) {
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) {
      const S* base = opaque(plane + window.tap[row * T + k]);
      if constexpr (std::is_same_v<S, F>) {
        taps[k] =
            load_pieces<V, sizeof(S)>([&](int i) GRIDWARP_LAMBDA { return base + offsets[i]; });
      } else {
        S elements[N];
        for (int i = 0; i < N; ++i) elements[i] = base[offsets[i]];
        taps[k] = load<V>(elements);
      }
    }
  } else {
    constexpr int kBytes = T * G * sizeof(S);
    constexpr int kWords = (kBytes + 3) / 4;
    // A row that is no whole number of words reads its spare bytes towards the window's other row.
    const int lead = row % T == 0 ? 0 : 4 * kWords - kBytes;
    const S* base = opaque(plane + window.tap[row * T]);
    const auto words = load_words<kWords>([&](int i) GRIDWARP_LAMBDA {
      return reinterpret_cast<const char*>(base + offsets[i]) - lead;
    });
    GRIDWARP_UNROLL
    for (int k = 0; k < T * G; ++k) {
      const int byte = lead + k * static_cast<int>(sizeof(S));
      taps[k] = element_of_word<S>(words[byte / 4], byte % 4);
    }
  }
  return taps;
}

// How many channels of T adjacent pixels one contiguous read gives: 1 for planar data, all for
// interleaved data, and 0 when taps must be read one by one.
template <class S, int R, int T>
int pixel_group(const Sampling& s, const Image& image) {
  const bool interleaved = R == 2 && sizeof(S) <= 4 && !std::is_same_v<S, int8_t> &&
                           !std::is_same_v<S, int16_t> && image.channel_stride == 1 &&
                           (s.channels == 3 || s.channels == 4) && image.stride[0] == s.channels;
  const int group = interleaved ? static_cast<int>(s.channels) : 1;
  const bool has_other_row = R > 1 && s.size[1] > 1 && image.stride[1] > 1;
  const bool safe = s.size[0] >= T && (T * group * sizeof(S) % 4 == 0 || has_other_row);
  return std::is_same_v<SumOf<S>, float> && safe && image.stride[0] == group ? group : 0;
}

// Calls body(Constant<pixel_group>), instantiating only the groups that can occur.
template <class S, int R, int T, class Body>
void with_pixel_group(const Sampling& s, const Image& image, const Body& body) {
  const int group = pixel_group<S, R, T>(s, image);
  if constexpr (std::is_same_v<SumOf<S>, double>) {
    body(Constant<0>{});
  } else if constexpr (R != 2 || std::is_same_v<S, int8_t> || std::is_same_v<S, int16_t>) {
    with_constant<0, 1>(group, body);
  } else {
    with_constant<0, 1, 3, 4>(group, body);
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
