// Chooses how the gather and the gradient of the positions read an image.
#pragma once

#include "cpu/loops/across_channels.h"
#include "cpu/loops/across_points.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// In place of a pixel group: vectors run across channels.
constexpr int kAcrossChannels = -1;

// Whether one load can read a row of a window, for planar data.
template <class S>
constexpr bool kReadsRows = !std::is_integral_v<S> || sizeof(S) < 4;

// The same for pixels of 3 or 4 channels, compiled for the usual types of pictures only.
template <class S, int R, int T>
constexpr bool kReadsPixels = kReadsRows<S> && R == 2 && sizeof(S) <= 4 &&
                              (!std::is_integral_v<S> || std::is_same_v<S, uint8_t>);

// The same where sums are double though the data is not, compiled for the usual types of scans.
template <class S>
constexpr bool kWidensRows = std::is_same_v<S, float> || (std::is_integral_v<S> && sizeof(S) == 2);

// G: how many channels of T adjacent pixels one contiguous read gives. That is 1 for planar data,
// all for interleaved data, and 0 when taps must be read one by one.
template <class S, int R, int T>
int pixel_group(const Sampling& s, const Image& image) {
  const bool interleaved = kReadsPixels<S, R, T> && image.channel_stride == 1 &&
                           (s.channels == 3 || s.channels == 4) && image.stride[0] == s.channels;
  const int group = interleaved ? static_cast<int>(s.channels) : 1;
  // See load_row() for the bytes that it reads beyond a row.
  const int64_t spare_bytes = -(T * group * sizeof(S)) % 4;
  const bool has_other_row = R > 1 && s.size[1] > 1 && image.stride[1] > 1 &&
                             image.stride[1] * int64_t{sizeof(S)} >= spare_bytes;
  const bool safe = s.size[0] >= T && (spare_bytes == 0 || has_other_row);
  return kReadsRows<S> && safe && image.stride[0] == group ? group : 0;
}

// Calls choose(S{}, Constant<R>, Constant<T>, Constant<G>) with the image's element type, rank,
// tap count and pixel group. Only the groups that can occur get an instance.
template <class F, class Choose>
void with_reading(const Sampling& s, const Image& image, const Choose& choose) {
  with_element(image.dtype, [&]<class S>(S) {
    with_rank_and_taps<2>(s, [&]<int R, int T>(Constant<R> rank, Constant<T> taps) {
      const auto body = [&](auto constant) { choose(S{}, rank, taps, constant); };
      if constexpr (std::is_same_v<S, F> || (std::is_same_v<SumOf<S>, F> && is_common_count(T))) {
        const int group =
            has_channel_vectors<F>(s, image) ? kAcrossChannels : pixel_group<S, R, T>(s, image);
        if constexpr (kReadsPixels<S, R, T>) {
          with_constant<kAcrossChannels, 0, 1, 3, 4>("pixel group", group, body);
        } else if constexpr (kReadsRows<S>) {
          with_constant<kAcrossChannels, 0, 1>("pixel group", group, body);
        } else {
          with_constant<kAcrossChannels, 0>("pixel group", group, body);
        }
      } else if constexpr (std::is_same_v<F, double> && T == 2) {
        GRIDWARP_PATH("reading: a narrow type, summed in double");
        if constexpr (kWidensRows<S>) {
          const bool has_rows = image.stride[0] == 1 && s.size[0] >= T;
          with_constant<0, 1>("pixel group", has_rows ? 1 : 0, body);
        } else {
          body(Constant<0>{});
        }
      } else {
        no_instance("dtype", static_cast<int>(image.dtype));
      }
    });
  });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
