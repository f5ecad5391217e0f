// The antialiased warp and its adjoint: shares the tiles among threads, and leaves the items that
// do not shrink to the plain warp.
#include <algorithm>
#include <stdexcept>

#include "cpu/antialias/tile_worker.h"
#include "cpu/operators.h"
#include "cpu/plan/threads.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

// Whether any point of an item shrinks the image. For a projective map it may err towards yes.
template <int R, class F>
bool may_shrink(const AntialiasedWarp<F>& warp, const Coordinates& c, int64_t item) {
  const Matrix<double> matrix = read_matrix<double>(c, item);
  // An entry that is not finite leaves no point with a footprint.
  for (int i = 0; i < kMatrixEntries; ++i) {
    if (!is_finite(matrix.entry[i / kMatrixSide][i % kMatrixSide])) return false;
  }
  if (!warp.is_projective) return !warp.template footprint<R>(matrix, {0, 0, 0}).is_identity;
  // The Jacobian is an affine function of the point, over the square of its depth. Each of the two
  // is at its worst in a corner.
  const PointIndex corners[] = {
      {0, 0, 0}, {c.size[0] - 1, 0, 0}, {0, c.size[1] - 1, 0}, {c.size[0] - 1, c.size[1] - 1, 0}};
  const auto depth = [&](const PointIndex& at) {
    return warp.product(matrix, kHomogeneous, at) / warp.product(matrix, kHomogeneous, corners[0]);
  };
  double least = 1;
  for (const PointIndex& corner : corners) least = smaller(least, depth(corner));
  return least <= 0 || std::ranges::any_of(corners, [&](const PointIndex& corner) {
           Jacobian<R> rows = warp.template jacobian<R>(matrix, corner);
           const double ratio = depth(corner) / least;
           for (int i = 0; i < R * R; ++i) rows[i / R][i % R] *= ratio * ratio;
           return !footprint_of<F, R>(rows, warp.taps).is_identity;
         });
}

// Calls that would run for minutes or hours are refused. They come from a large shrink to a large
// result, which weighs the same padded pixels again and again.
template <int R, class F>
void check_work(const Sampling& s, const AntialiasedWarp<F>& warp) {
  const Coordinates& c = s.coords;
  const auto pixels = static_cast<double>(s.image_batch * pixel_count(s) + s.batch * c.points);
  const double limit = larger(0x1p34, 4096 * pixels);
  const int64_t items_per_matrix = s.batch / c.batch;
  const auto points = static_cast<double>(c.points * items_per_matrix);
  const auto taps_of = [](const Footprint<F>& footprint) {
    return static_cast<double>(footprint.taps[0]) * footprint.taps[1] * footprint.taps[2];
  };
  const double most = std::pow(warp.taps * kMostShrink * std::sqrt(R) + 1, R);
  if (most * points * static_cast<double>(c.batch) <= limit) return;

  double total = 0;
  for (int64_t item = 0; item < c.batch && total <= limit; ++item) {
    const Matrix<double> matrix = read_matrix<double>(c, item);
    Footprint<F> footprint = warp.template footprint<R>(matrix, {0, 0, 0});
    // No probe stands for more than a hundredth of the limit.
    const double bound = points * (warp.is_projective ? most : taps_of(footprint));
    const auto probes = smaller(c.points, static_cast<int64_t>(100 * bound / limit) + 1);
    for (int64_t k = 0; k < probes && total <= limit; ++k) {
      // Steps of the golden ratio fall into step with no line length.
      const double place = std::fmod(0.3 + static_cast<double>(k) * 0.6180339887498949, 1);
      const auto index = unravel<R>(c, static_cast<int64_t>(place * static_cast<double>(c.points)));
      if (warp.is_projective) footprint = warp.template footprint<R>(matrix, index);
      const PointWindow<R, F> window(warp, footprint, warp.template pixel<R>(matrix, index));
      if (window.blank_source == 0)
        total += taps_of(window.footprint) * points / static_cast<double>(probes);
    }
  }
  if (total <= limit) return;
  throw std::runtime_error(
      "gridwarp: this antialiased warp would weigh over 2^34 taps, and over 4096 for each pixel of "
      "its input and result. Check theta, ask for a smaller size, or shrink the input with resize");
}

template <class F>
class AntialiasedCall {
 public:
  AntialiasedCall(const Sampling& s, DType dtype, Runtime& runtime)
      : s_(s),
        has_plain_warp_(s.matrix_entry == 0 && (dtype == kDTypeOf<F> || !s.filter.needs_floats())),
        warp_(s),
        runtime_(runtime),
        width_(
            smaller(s.coords.size[0], larger<int64_t>(kTileWidth, kTilePoints / s.coords.size[1]))),
        height_(smaller(s.coords.size[1], kTilePoints / width_)),
        across_(ceil_div(s.coords.size[0], width_)),
        down_(ceil_div(s.coords.size[1], height_)),
        tiles_(across_ * down_ * s.coords.size[2]) {
    s.coords.rank == 2 ? check_work<2>(s, warp_) : check_work<3>(s, warp_);
  }

  void sample(const Image& input, const View& output) const {
    for (Range items{0, 0}; items.end < s_.batch;) {
      items = alike_from(items.end);
      if (shrinks(items.begin)) {
        sample_items(items, input, output);
        continue;
      }
      GRIDWARP_PATH("antialias: nothing shrinks");
      gridwarp::sample(plain(items), starting_at(input, items.begin, 0),
                       starting_at(output, items.begin, 0, 0), runtime_);
    }
  }

  // Each task owns a band of one image. See Note [Ownership].
  void scatter(const Backward& b) const {
    if (!shrinks(0) && alike_from(0).end == s_.batch)
      return backward(plain({0, s_.batch}), b, runtime_);
    const int workers = workers_of(s_.batch);
    const int64_t length = s_.size[s_.coords.rank - 1];
    const int64_t bands =
        is_balanced(s_.image_batch, workers) ? 1 : smaller<int64_t>(workers, length);
    parallel_ranges(runtime_, workers, s_.image_batch * bands, [&](Range tasks) {
      auto& worker = make_for_thread<TileWorker<F>>(s_, warp_);
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const Range band = share(length, task % bands, bands);
        zero(starting_at(b.grad_input, task / bands, 0), band);
        for (int64_t item = task / bands; item < s_.batch; item += s_.image_batch) {
          for (int64_t number = 0; number < tiles_; ++number) {
            worker.scatter(item, tile(number), b.grad_output, b.grad_input, band);
          }
        }
      }
    });
  }

 private:
  static constexpr int64_t kTileWidth = 32;

  bool shrinks(int64_t item) const {
    if (!has_plain_warp_) return true;
    return s_.coords.rank == 2 ? may_shrink<2>(warp_, s_.coords, item)
                               : may_shrink<3>(warp_, s_.coords, item);
  }

  // The items from `first` on that all shrink, or all do not.
  Range alike_from(int64_t first) const {
    if (s_.coords.batch == 1) return {first, s_.batch};
    const bool own = shrinks(first);
    int64_t end = first + 1;
    while (end < s_.batch && shrinks(end) == own) ++end;
    return {first, end};
  }

  Sampling plain(Range items) const {
    Sampling part = s_;
    part.antialias = false;
    part.batch = length_of(items);
    part.image_batch = smaller(part.image_batch, part.batch);
    part.coords.batch = smaller(part.coords.batch, part.batch);
    part.coords.view = starting_at(part.coords.view, items.begin, 0, 0);
    return part;
  }

  int workers_of(int64_t items) const {
    return workers_for(runtime_,
                       items * s_.channels * (2 * s_.coords.points + pixel_count(s_) / 4));
  }

  Box tile(int64_t number) const {
    const int64_t x = number % across_ * width_;
    const int64_t y = number / across_ % down_ * height_;
    return {{x, y, number / across_ / down_},
            {smaller(width_, s_.coords.size[0] - x), smaller(height_, s_.coords.size[1] - y), 1}};
  }

  void sample_items(Range items, const Image& input, const View& output) const {
    parallel_ranges(
        runtime_, workers_of(length_of(items)), length_of(items) * tiles_, [&](Range tasks) {
          auto& worker = make_for_thread<TileWorker<F>>(s_, warp_);
          for (int64_t task = tasks.begin; task < tasks.end; ++task) {
            worker.sample(items.begin + task / tiles_, tile(task % tiles_), input, output);
          }
        });
  }

  // The image is planar or channels-last.
  void zero(const Image& image, Range band) const {
    const int64_t planes = image.channel_stride == 1 ? 1 : s_.channels;
    const int64_t slab = pixel_count(s_) / s_.size[s_.coords.rank - 1] * s_.channels / planes;
    for (int64_t c = 0; c < planes; ++c) {
      std::fill_n(static_cast<F*>(image.data) + c * image.channel_stride + band.begin * slab,
                  length_of(band) * slab, 0);
    }
  }

  const Sampling& s_;
  bool has_plain_warp_;  // for this dtype and derivative
  AntialiasedWarp<F> warp_;
  Runtime& runtime_;
  int64_t width_, height_;  // of a tile
  int64_t across_, down_, tiles_;
};

}  // namespace

void sample_antialiased(const Sampling& s, const Image& input, const View& output,
                        Runtime& runtime) {
  sums_in_double(input.dtype)
      ? AntialiasedCall<double>(s, input.dtype, runtime).sample(input, output)
      : AntialiasedCall<float>(s, input.dtype, runtime).sample(input, output);
}

void scatter_antialiased(const Sampling& s, const Backward& b, Runtime& runtime) {
  assert(b.grad_coords.data == nullptr && b.grad_input.dtype <= DType::f64);
  b.grad_input.dtype == DType::f64 ? AntialiasedCall<double>(s, DType::f64, runtime).scatter(b)
                                   : AntialiasedCall<float>(s, DType::f32, runtime).scatter(b);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
