// Vectors run across points, or across the channels of wide pixels. Both add the taps in the same
// order, so the layout changes no bit of a sample.
#include "cpu/loops/loose.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Calls body(pixels) with the part's first channel, in the image's own type.
template <class F, class Body>
void with_pixels(const Image& image, int64_t item, const Part<F>& part, const Body& body) {
  with_element(image.dtype, [&]<class S>(S) {
    if constexpr (sizeof(SumOf<S>) <= sizeof(F)) {
      body(static_cast<const S*>(starting_at(image, item, part.first_channel).data));
    } else {
      no_instance("dtype", static_cast<int>(image.dtype));
    }
  });
}

template <class F>
bool has_wide_pixels(const Image& image, const Part<F>& part) {
  return image.channel_stride == 1 && part.values.channel_stride == 1 && part.channels >= kLanes<F>;
}

template <class F>
GRIDWARP_INLINE F* value_of(const Part<F>& part, int64_t channel, int point) {
  return part.values.at(channel, point - part.points.begin);
}

template <class F>
GRIDWARP_INLINE Lanes<F> values_of(const Part<F>& part, int64_t channel, const int32_t* points) {
  return load_pieces<Lanes<F>, sizeof(F)>(
      [&](int j) GRIDWARP_LAMBDA { return value_of(part, channel, points[j]); });
}

// Spare lanes repeat the last point with no taps, so they go first and are overwritten.
template <class V, class Address>
GRIDWARP_INLINE void store_points(V values, const Address& address) {
  GRIDWARP_UNROLL
  for (int j = kWidth<V> - 1; j >= 0; --j) *address(j) = values[j];
}

template <class F, class S>
GRIDWARP_INLINE Lanes<F> read_tap(const S* plane, const int64_t* offsets) {
  if constexpr (std::is_same_v<S, F>) {
    return load_pieces<Lanes<F>, sizeof(F)>([&](int j)
                                                GRIDWARP_LAMBDA { return plane + offsets[j]; });
  } else if constexpr (std::is_arithmetic_v<S>) {
    return generate<Lanes<F>>([&](int j) GRIDWARP_LAMBDA { return plane[offsets[j]]; });
  } else {
    const auto bits = generate<Vec<uint16_t, kLanes<F>>>(
        [&](int j) GRIDWARP_LAMBDA { return bit_cast<uint16_t>(plane[offsets[j]]); });
    return load<Lanes<F>>(reinterpret_cast<const S*>(&bits));
  }
}

template <class F, class S>
GRIDWARP_INLINE Lanes<F> blend_points(const S* plane, const TapVectors<F>& taps) {
  Lanes<F> sum{};
  for (int tap = 0; tap < taps.count; ++tap) {
    const auto values = taps.masked(tap, read_tap<F>(plane, taps.offset[tap]));
    sum = mul_add(load<Lanes<F>>(taps.weight[tap]), values, sum);
  }
  return sum;
}

// Two vectors of channels, the second `apart` from the first.
template <class F, class S>
GRIDWARP_INLINE Pack<Lanes<F>, 2> blend_channels(const S* pixels, int apart,
                                                 const TapVectors<F>& taps, int lane) {
  using V = Lanes<F>;
  Pack<V, 2> sums{};
  for (int tap = 0; tap < taps.count; ++tap) {
    const S* pixel = pixels + taps.offset[tap][lane];
    const V weight = broadcast<V>(taps.weight[tap][lane]);
    Pack<V, 2> values{};
    if (taps.is_read(tap, lane)) [[likely]]
      values = {load<V>(pixel), load<V>(pixel + apart)};
    sums = {mul_add(weight, values[0], sums[0]), mul_add(weight, values[1], sums[1])};
  }
  return sums;
}

// Adds each tap's dot product with the part, for a vector of points.
template <class F, class S>
void add_dots(const S* pixels, const Image& image, const Part<F>& part, const int32_t* points,
              const TapVectors<F>& taps, F (*dots)[kLanes<F>]) {
  using V = Lanes<F>;
  int c = 0;
  if (has_wide_pixels(image, part)) {
    GRIDWARP_PATH("loose: differentiate across channels");
    c = part.channels / kLanes<F> * kLanes<F>;
    for (int j = 0; j < kLanes<F>; j += 4) {
      const F* grads[] = {value_of(part, 0, points[j]), value_of(part, 0, points[j + 1]),
                          value_of(part, 0, points[j + 2]), value_of(part, 0, points[j + 3])};
      for (int tap = 0; tap < taps.count; ++tap) {
        Pack<V, 4> sums{};
        for (int k = 0; k < c; k += kLanes<F>) {
          GRIDWARP_UNROLL
          for (int q = 0; q < 4; ++q) {
            sums[q] = mul_add(load<V>(grads[q] + k), load<V>(pixels + taps.offset[tap][j + q] + k),
                              sums[q]);
          }
        }
        store(dots[tap] + j, sum_lanes(sums[0], sums[1], sums[2], sums[3]));
      }
    }
  }
  for (; c < part.channels; ++c) {
    const V grad = values_of(part, c, points);
    for (int tap = 0; tap < taps.count; ++tap) {
      const V values = read_tap<F>(pixels + c * image.channel_stride, taps.offset[tap]);
      store(dots[tap], mul_add(grad, values, c == 0 ? V{} : load<V>(dots[tap])));
    }
  }
}

template <class F>
struct Dots {
  alignas(64) F of_tap[TapVectors<F>::kMostTaps][kLanes<F>];
};

}  // namespace

template <class F>
void LoosePoints<F>::prepare(const Image& image, Range band, int64_t i) {
  vectors_.expand(s_, taps_, i, span_, image, band);
  vectors_.weigh(s_, taps_, i);
}

template <class F>
void LoosePoints<F>::gather_swapped(const Image& input, const Part<F>& part) {
  for_vectors(input, whole_band(s_), [&](const int32_t* points, const TapVectors<F>& taps) {
    for (int c = 0; c < part.channels; ++c) {
      const void* plane = starting_at(input, span_.item, part.first_channel + c).data;
      for (int j = 0; j < taps.lanes; ++j) {
        double sum = add_fill<double>(0, taps_.fill_weight[points - taps_.point + j],
                                      fill_of(s_, part.first_channel + c));
        for (int tap = 0; tap < taps.count; ++tap) {
          if (!taps.is_read(tap, j)) continue;
          sum += taps.weight[tap][j] * read_swapped(plane, input.dtype, taps.offset[tap][j]);
        }
        *value_of(part, c, points[j]) = static_cast<F>(sum);
      }
    }
  });
}

template <class F>
void LoosePoints<F>::gather(const Image& input, const Part<F>& part, const PointSet& always) {
  using V = Lanes<F>;
  constexpr int N = kLanes<F>;
  const auto fill = [&](int c) { return static_cast<F>(fill_of(s_, part.first_channel + c)); };
  const auto gather_vector = [&](const auto* pixels, const int32_t* points) GRIDWARP_LAMBDA {
    const F* fill_weight = taps_.fill_weight + (points - taps_.point);
    if (has_wide_pixels(input, part)) {
      GRIDWARP_PATH("loose: gather across channels");
      for (int j = 0; j < vectors_.lanes; ++j) {
        const bool is_replaced = always.has(points[j]);
        const auto put = [&](int c, V sum) GRIDWARP_LAMBDA {
          if (s_.fill != nullptr) {
            const V fills = generate<V>([&](int k) GRIDWARP_LAMBDA { return fill(c + k); });
            sum = add_fill(sum, broadcast<V>(fill_weight[j]), fills);
          }
          F* to = value_of(part, c, points[j]);
          store(to, is_replaced ? sum : is_finite(load<V>(to)) ? load<V>(to) : sum);
        };
        for (int next = 0; next < part.channels; next += 2 * N) {
          const int c = smaller(next, part.channels - N);
          const int second = smaller(next + N, part.channels - N);
          const auto sums = blend_channels(pixels + c, second - c, vectors_, j);
          put(c, sums[0]);
          put(second, sums[1]);
        }
      }
      return;
    }
    GRIDWARP_PATH("loose: gather across points");
    Pack<F*, N> firsts;
    uint32_t replaced = 0;
    GRIDWARP_UNROLL
    for (int j = 0; j < N; ++j) {
      firsts[j] = value_of(part, 0, points[j]);
      replaced |= uint32_t{always.has(points[j])} << j;
    }
    for (int c = 0; c < part.channels; ++c) {
      const int64_t at = c * part.values.channel_stride;
      V sums = blend_points(pixels + c * input.channel_stride, vectors_);
      if (s_.fill != nullptr) sums = add_fill(sums, load<V>(fill_weight), broadcast<V>(fill(c)));
      if (replaced != kAllLanes<V>) {
        const V old = generate<V>([&](int j) GRIDWARP_LAMBDA { return firsts[j][at]; });
        sums = (lanes_without<V>(replaced) & is_finite(old)) ? old : sums;
      }
      store_points(sums, [&](int j) GRIDWARP_LAMBDA { return firsts[j] + at; });
    }
  };
  if (s_.swaps_bytes) return gather_swapped(input, part);
  with_pixels(input, span_.item, part, [&](const auto* pixels) {
    for_vectors(input, whole_band(s_), [&](const int32_t* points, const auto&) GRIDWARP_LAMBDA {
      gather_vector(pixels, points);
    });
  });
}

template <class F>
void LoosePoints<F>::copy(const Image& input, const View& output) {
  GRIDWARP_PATH("loose: copy");
  const int64_t bytes = element_bytes(input.dtype);
  const int length = points_per_run(span_);
  for_vectors(input, whole_band(s_), [&](const int32_t* points, const TapVectors<F>& taps) {
    for (int j = 0; j < taps.lanes; ++j) {
      View to = starting_at(output, span_.item, 0, span_.first + points[j] % length);
      to.data =
          static_cast<char*>(to.data) + points[j] / length * run_stride(output, span_) * bytes;
      const bool fills = taps_.fill_weight[points - taps_.point + j] != 0;
      for (int64_t c = 0; c < s_.channels; ++c) {
        const char* plane = static_cast<const char*>(starting_at(input, span_.item, c).data);
        void* element = starting_at(to, 0, c, 0).data;
        if (taps.is_read(0, j)) {
          memcpy(element, plane + taps.offset[0][j] * bytes, bytes);
        } else {
          write_element(element, output.dtype, 0, fills ? fill_of(s_, c) : 0);
        }
      }
    }
  });
}

template <class F>
void LoosePoints<F>::differentiate(const Image& input, const Part<F>& part,
                                   Positions<F>& gradient) {
  using V = Lanes<F>;
  GRIDWARP_PATH("loose: differentiate");
  auto& dots = make_for_thread<Dots<F>>().of_tap;
  for (int64_t i = 0; i < taps_.count; i += kLanes<F>) {
    const int32_t* points = taps_.point + i;
    vectors_.expand(s_, taps_, i, span_, input, whole_band(s_));
    with_pixels(input, span_.item, part, [&]<class S>(const S* pixels) {
      if constexpr (std::is_integral_v<S> || !std::is_same_v<SumOf<S>, F>) {
        no_instance("a gradient of dtype", static_cast<int>(input.dtype));
      } else {
        add_dots(pixels, input, part, points, vectors_, dots);
      }
    });
    for (int tap = 0; tap < vectors_.count; ++tap) {
      store(dots[tap], vectors_.masked(tap, load<V>(dots[tap])));
    }
    V fill_dot{};
    for (int c = 0; s_.fill != nullptr && c < part.channels; ++c) {
      fill_dot += values_of(part, c, points) * static_cast<F>(fill_of(s_, part.first_channel + c));
    }
    for (int a = 0; a < s_.coords.rank; ++a) {
      vectors_.weigh(s_, taps_, i, a);
      V sum = add_fill(V{}, load<V>(taps_.fill_slope[a] + i), fill_dot);
      for (int tap = 0; tap < vectors_.count; ++tap) {
        sum = mul_add(load<V>(vectors_.weight[tap]), load<V>(dots[tap]), sum);
      }
      sum = zero_unless(load<V>(taps_.moves[a] + i) != 0, sum);
      F* totals = gradient.axis[a];
      if (part.first_channel > 0) {
        sum += generate<V>([&](int j) GRIDWARP_LAMBDA { return totals[points[j]]; });
      }
      store_points(sum, [&](int j) GRIDWARP_LAMBDA { return totals + points[j]; });
    }
  }
}

template <class F>
void LoosePoints<F>::scatter(const Image& sums, const Part<F>& part, Range band) {
  using V = Lanes<F>;
  GRIDWARP_PATH("loose: scatter");
  F* pixels = static_cast<F*>(starting_at(sums, span_.item, part.first_channel).data);
  const int in_vectors = has_wide_pixels(sums, part) ? part.channels / kLanes<F> * kLanes<F> : 0;
  for_vectors(sums, band, [&](const int32_t* points, const TapVectors<F>& taps) {
    for (int j = 0; in_vectors > 0 && j < taps.lanes; ++j) {
      GRIDWARP_PATH("loose: scatter across channels");
      for (int c = 0; c < in_vectors; c += kLanes<F>) {
        const V value = load<V>(value_of(part, c, points[j]));
        for (int tap = 0; tap < taps.count; ++tap) {
          if (!taps.is_read(tap, j)) [[unlikely]]
            continue;
          F* sum = pixels + c + taps.offset[tap][j];
          store(sum, mul_add(broadcast<V>(taps.weight[tap][j]), value, load<V>(sum)));
        }
      }
    }
    for (int c = in_vectors; c < part.channels; ++c) {
      F* plane = pixels + c * sums.channel_stride;
      const V values = values_of(part, c, points);
      for (int tap = 0; tap < taps.count; ++tap) {
        if (taps.reads[tap] == 0) continue;
        const V terms = taps.masked(tap, values * load<V>(taps.weight[tap]));
        GRIDWARP_UNROLL
        for (int j = 0; j < kLanes<F>; ++j) plane[taps.offset[tap][j]] += terms[j];
      }
    }
  });
}

template class LoosePoints<float>;
template class LoosePoints<double>;

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
