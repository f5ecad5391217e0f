// Reads one row of each point's window, for a vector of points. See Note [Windows].
#pragma once

#include "cpu/simd/memory.h"
#include "cpu/tile/tile.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

template <int N>
GRIDWARP_INLINE Pack<int64_t, N> load_offsets(const int32_t* from) {
  Pack<int64_t, N> offsets;
  GRIDWARP_UNROLL
  for (int i = 0; i < N; ++i) offsets[i] = from[i];
  return offsets;
}

// Result k holds, for each point, the k-th Word from address(point): 32 bits as they are, or one
// of an even number of Halfs, widened.
template <int Words, class Word, class Address>
GRIDWARP_INLINE Pack<Lanes<float>, Words> load_words(const Address& address) {
  using V = Lanes<float>;
  constexpr int kFirst = Words >= 4 ? 4 : Words >= 2 ? 2 : 1;
  constexpr int kPerQuad = 4 / kFirst;
  Pack<V, kFirst> tuples;
  GRIDWARP_UNROLL
  for (int k = 0; k < kFirst; ++k) {
    const auto piece = [&](int i) GRIDWARP_LAMBDA {
      return address(i / kPerQuad * 4 + k * kPerQuad + i % kPerQuad);
    };
    const auto words =
        load_pieces<Vec<float, kWidth<V> * sizeof(Word) / 4>, sizeof(Word) * kFirst>(piece);
    if constexpr (std::is_same_v<Word, Half>) {
      tuples[k] = widen_halves<kWidth<V>>(bit_cast<Vec<uint16_t, kWidth<V>>>(words));
    } else {
      tuples[k] = words;
    }
  }
  tuples = deinterleave_quads(tuples);
  Pack<V, Words> words;
  GRIDWARP_UNROLL
  for (int k = 0; k < kFirst; ++k) words[k] = tuples[k];
  if constexpr (Words > kFirst) {
    const auto rest = load_words<Words - kFirst, Word>(
        [&](int i) GRIDWARP_LAMBDA { return address(i) + sizeof(Word) * kFirst; });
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
  } else if constexpr (std::is_unsigned_v<S>) {
    return convert<float>(bit_cast<Vec<int32_t, N>>((bits >> (8 * byte)) & kHighest<S>));
  } else {
    constexpr int kSpare = 32 - 8 * sizeof(S);
    return convert<float>(bit_cast<Vec<int32_t, N>>(bits << (kSpare - 8 * byte)) >> kSpare);
  }
}

// Where each row of a window starts, from the window's first pixel.
template <int R, int T, class S>
GRIDWARP_INLINE auto row_starts(S* plane, const Window& window) {
  Pack<S*, power(T, R - 1)> rows;
  for_each_tap<R - 1, 1, T>([&](int row) GRIDWARP_LAMBDA {
    rows[row] = opaque(row == 0 ? plane : plane + window.tap[row * T]);
  });
  return rows;
}

// Result k * max(G, 1) + g holds tap k of channel g. G is a pixel_group().
template <class S, int T, int G, int N>
GRIDWARP_INLINE auto load_row(const S* start, const Window& window, int row,
                              const Pack<int64_t, N>& offsets) {
  using F = SumOf<S>;
  using V = Lanes<F>;
  Pack<V, T*(G > 0 ? G : 1)> taps;
  if constexpr (G == 0) {
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) {
      const S* base = k == 0 ? start : opaque(start + window.tap[k]);
      if constexpr (std::is_same_v<S, F>) {
        taps[k] =
            load_pieces<V, sizeof(S)>([&](int i) GRIDWARP_LAMBDA { return base + offsets[i]; });
      } else {
        S elements[N];
        for (int i = 0; i < N; ++i) elements[i] = base[offsets[i]];
        taps[k] = load<V>(elements);
      }
    }
  } else if constexpr (std::is_same_v<S, double>) {
    GRIDWARP_UNROLL
    for (int k = 0; k < T; k += 2) {
      const auto pairs = [&](int parity) GRIDWARP_LAMBDA {
        return load_pieces<V, 2 * sizeof(S)>(
            [&](int i) GRIDWARP_LAMBDA { return start + offsets[2 * i + parity] + k; });
      };
      taps[k] = shuffle_quads<0, 4, 2, 6>(pairs(0), pairs(1));
      taps[k + 1] = shuffle_quads<1, 5, 3, 7>(pairs(0), pairs(1));
    }
  } else if constexpr (std::is_same_v<S, Half>) {
    taps = load_words<T * G, Half>(
        [&](int i) GRIDWARP_LAMBDA { return reinterpret_cast<const char*>(start + offsets[i]); });
  } else {
    constexpr int kBytes = T * G * sizeof(S);
    constexpr int kWords = (kBytes + 3) / 4;
    // A row that is no whole number of words reads its spare bytes towards the window's other row.
    const int lead = row % T == 0 ? 0 : 4 * kWords - kBytes;
    const auto words = load_words<kWords, float>([&](int i) GRIDWARP_LAMBDA {
      return reinterpret_cast<const char*>(start + offsets[i]) - lead;
    });
    GRIDWARP_UNROLL
    for (int k = 0; k < T * G; ++k) {
      const int byte = lead + k * static_cast<int>(sizeof(S));
      taps[k] = element_of_word<S>(words[byte / 4], byte % 4);
    }
  }
  return taps;
}

template <class S>
constexpr bool kIsWideInteger = std::is_integral_v<S> && sizeof(S) >= 4;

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
  return !kIsWideInteger<S> && safe && image.stride[0] == group ? group : 0;
}

// Calls body(Constant<pixel_group>), instantiating only the groups that can occur.
template <class S, int R, int T, class Body>
void with_pixel_group(const Sampling& s, const Image& image, const Body& body) {
  const int group = pixel_group<S, R, T>(s, image);
  if constexpr (kIsWideInteger<S>) {
    body(Constant<0>{});
  } else if constexpr (R != 2 || sizeof(S) > 4 || std::is_same_v<S, int8_t> ||
                       std::is_same_v<S, int16_t>) {
    with_constant<0, 1>(group, body);
  } else {
    with_constant<0, 1, 3, 4>(group, body);
  }
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
