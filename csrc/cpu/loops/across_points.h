// Reading with one point in each lane of a vector: a row of every point's window at a time. This
// suits planar images and narrow pixels. See Note [Windows].
#pragma once

#include "core/paths.h"
#include "cpu/loops/loops.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// Asks for the pixels that a smooth warp will soon reach.
template <int R, int T, class S>
class Lookahead {
 public:
  GRIDWARP_INLINE Lookahead(const S* plane, const Window& window)
      : lines_(opaque(displaced(plane, window.ahead[0]))),
        slices_(opaque(displaced(plane, window.ahead[1]))) {}

  template <int N>
  GRIDWARP_INLINE void request(const Pack<int64_t, N>& offsets) const {
    prefetch(lines_, offsets[0]);
    if (T > 2) prefetch(lines_, offsets[N / 2]);
    if (R == 3) prefetch(slices_, offsets[0]);
  }

 private:
  const S *lines_, *slices_;
};

// Small patches are over too soon for a lookahead, so a whole tile's are asked for at once.
template <int R, int T, class S, class F>
GRIDWARP_INLINE void prefetch_patches(const S* plane, const Tile<F>& tile, const Window& window) {
  if (!window.patchy) return;
  GRIDWARP_PATH("across points: prefetch patches");
  const S* last_tap = plane + window.tap[power(T, R) - 1];
  for (int i = 0; i < tile.count; i += 4) {
    prefetch_many(plane, tile.offset[i]);
    prefetch_many(last_tap, tile.offset[i]);
  }
}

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
template <class F, int T, int G, class S, int N>
GRIDWARP_INLINE auto load_row(const S* start, const Window& window, int row,
                              const Pack<int64_t, N>& offsets) {
  using V = Lanes<F>;
  Pack<V, T*(G > 0 ? G : 1)> taps;
  if constexpr (G == 0) {
    GRIDWARP_PATH("across points: tap by tap");
    GRIDWARP_UNROLL
    for (int k = 0; k < T; ++k) {
      const S* base = k == 0 ? start : opaque(start + window.tap[k]);
      if constexpr (std::is_floating_point_v<S>) {
        taps[k] = convert<F>(load_pieces<Vec<S, N>, sizeof(S)>(
            [&](int i) GRIDWARP_LAMBDA { return base + offsets[i]; }));
      } else if constexpr (std::is_integral_v<S> && sizeof(S) < 4) {
        // A vector load from an array of these would wait for the narrow stores that filled it.
        taps[k] = convert<F>(
            generate<Vec<int32_t, N>>([&](int i) GRIDWARP_LAMBDA { return base[offsets[i]]; }));
      } else {
        S elements[N];
        for (int i = 0; i < N; ++i) elements[i] = base[offsets[i]];
        taps[k] = load<V>(elements);
      }
    }
  } else if constexpr (std::is_same_v<F, double> && std::is_integral_v<S>) {
    GRIDWARP_PATH("across points: pairs of integers, as doubles");
    static_assert(G == 1 && T == 2 && sizeof(S) == 2);
    using Word = std::conditional_t<std::is_signed_v<S>, int32_t, uint32_t>;
    const auto pairs =
        load_pieces<Vec<Word, N>, 4>([&](int i) GRIDWARP_LAMBDA { return start + offsets[i]; });
    taps[0] = convert<F>(bit_cast<Vec<int32_t, N>>(pairs << 16 >> 16));
    taps[1] = convert<F>(bit_cast<Vec<int32_t, N>>(pairs >> 16));
  } else if constexpr (std::is_same_v<F, double>) {
    GRIDWARP_PATH("across points: pairs of doubles");
    static_assert(G == 1);
    GRIDWARP_UNROLL
    for (int next = 0; next < T; next += 2) {
      const int k = smaller(next, T - 2);
      const auto pairs = [&](int parity) GRIDWARP_LAMBDA {
        return convert<F>(load_pieces<Vec<S, N>, 2 * sizeof(S)>(
            [&](int i) GRIDWARP_LAMBDA { return start + offsets[2 * i + parity] + k; }));
      };
      taps[k] = shuffle_quads<0, 4, 2, 6>(pairs(0), pairs(1));
      taps[k + 1] = shuffle_quads<1, 5, 3, 7>(pairs(0), pairs(1));
    }
  } else if constexpr (std::is_same_v<S, Half>) {
    GRIDWARP_PATH("across points: rows of halves");
    static_assert(T * G % 2 == 0);
    taps = load_words<T * G, Half>(
        [&](int i) GRIDWARP_LAMBDA { return reinterpret_cast<const char*>(start + offsets[i]); });
  } else {
    GRIDWARP_PATH("across points: rows of words");
    constexpr int kBytes = T * G * sizeof(S);
    constexpr int kWords = (kBytes + 3) / 4;
    // A row that is no whole number of words reads a few bytes too many. The window's first row
    // takes them after its end and the others before their start, so they lie inside the image.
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

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
