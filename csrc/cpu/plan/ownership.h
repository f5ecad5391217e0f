// Note [Ownership]: the scatter needs no atomics, because each task owns a region of the image's
// gradient: an item, or where items are too few, some of its channels and a band of its outermost
// axis. A task visits its tiles in order, so the sums are repeatable.
//
// A band must locate every tile that reaches it. Where tiles reach many bands, that would multiply
// the work. Then each task takes some of the tiles into a copy of its own if the image is small,
// and otherwise the points are first sorted into bins, one for each band.
#pragma once

#include <numeric>

#include "cpu/plan/threads.h"
#include "cpu/tile/window.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// How each item is divided into regions: `channel_sets` times `bands` or `copies` of them.
struct Ownership {
  int64_t channel_sets, bands;
  int64_t length;       // of the outermost axis
  int64_t units, unit;  // the sets are made of `units` runs of `unit` channels
  int64_t sharers;      // how many tasks there could be for each set of channels
  int64_t copies = 1;

  int64_t regions() const { return channel_sets * bands * copies; }
  int64_t copy(int64_t region) const { return region / (channel_sets * bands); }
  Range band(int64_t region) const { return share(length, region / channel_sets % bands, bands); }
  Range channels(int64_t region) const {
    const Range range = share(units, region % channel_sets, channel_sets);
    return {range.begin * unit, range.end * unit};
  }
  int64_t band_of(int64_t index) const { return ((index + 1) * bands - 1) / length; }
  int64_t bands_within(Range reach) const {
    return band_of(reach.end - 1) - band_of(reach.begin) + 1;
  }

  // The tasks of all regions within a tile's `reach` visit it, and exactly one must compute the
  // gradient of its coordinates, so they are chosen in rotation.
  bool differentiates(int64_t region, int64_t tile, Range reach) const {
    const int64_t first = band_of(reach.begin) * channel_sets;
    return region % (channel_sets * bands) == first + tile % (bands_within(reach) * channel_sets);
  }
};

inline Ownership ownership_of(const Sampling& s, const Image& sums, int64_t items, int64_t workers,
                              Spread spread) {
  // Bands cost a second look at the points, which is little where zeroing is most of the work.
  const bool whole_items = is_balanced(items, workers) && (!is_sparse(s) || items > 4 * workers);
  const int64_t regions = whole_items ? 1 : workers / std::gcd(items, workers);
  // Two threads must not share a cache line of a channels-last pixel.
  const int64_t per_line = sums.channel_stride == 1 ? kFloatsPerCacheLine : 1;
  const int64_t units = s.channels % per_line == 0 ? s.channels / per_line : 1;
  // Scattered tiles reach every band, so uneven sets of channels do better.
  const int64_t sets =
      spread == Spread::scattered && units >= regions ? regions : std::gcd(regions, units);
  const int64_t length = whole_band(s).end;
  const int64_t bands = clamp<int64_t>(length / kMaxTaps, 1, regions / sets);
  if (sets > 1) GRIDWARP_PATH("ownership: sets of channels");
  if (bands > 1) GRIDWARP_PATH("ownership: bands");
  return {sets, bands, length, units, s.channels / units, regions / sets};
}

enum class Sharing : uint8_t { bands, copies, bins };

// `visits` is how many bands the average tile reaches.
inline Sharing choose_sharing(const Sampling& s, const Image& sums, const Ownership& ownership,
                              double visits) {
  const int64_t points = s.batch * s.coords.points / s.image_batch;
  const int64_t pixels = pixel_count(s);
  const bool is_dense =
      (s.image_batch == 1 || sums.batch_stride == s.channels * pixels) &&
      (s.channels == 1 || sums.channel_stride == pixels || sums.stride[0] == s.channels);
  const bool has_idle_threads = 2 * ownership.bands <= ownership.sharers;
  if ((visits > 1.5 || has_idle_threads) && is_dense &&
      (ownership.sharers - 1) * pixels <= 2 * points) {
    return Sharing::copies;
  }
  // Where zeroing is most of the work, repeated visits matter little.
  const bool visits_matter =
      8 * visits * static_cast<double>(points) > static_cast<double>(pixels * s.channels);
  return visits > 2.5 && visits_matter ? Sharing::bins : Sharing::bands;
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
