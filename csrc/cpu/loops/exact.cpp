// Few points come this way, so there is no instance for each rank or instruction set, which
// would be slow to compile.
#include "cpu/loops/exact.h"

#include <cassert>
#include <cstdlib>

#include "core/paths.h"
#include "core/stencil.h"
#include "cpu/locate/single_point.h"

namespace gridwarp::exact {
namespace {

constexpr int kMostTaps = power(kMaxTaps, kMaxRank);
constexpr int64_t kDropped = INT64_MIN;  // strides, and so offsets, may be negative

// What all points of a call share.
struct Geometry {
  explicit Geometry(const Sampling& s) : positions(s) {
    for (int a = 0; a < s.coords.rank; ++a) axes[a] = axis_of<double>(s, a);
  }

  PixelPositions positions;
  Axis<double> axes[kMaxRank]{};
};

// The taps of one point in one image, numbered as in core/blend.h.
class Point {
 public:
  Point(const Sampling& s, const Geometry& geometry, const Image& image, int64_t item,
        int64_t index)
      : item(item), index(index), rank_(s.coords.rank), taps_(s.filter.taps) {
    const auto pixel = geometry.positions.of(item, index);
    for (int a = 0; a < rank_; ++a) {
      axes_[a] = any_axis_stencil(taps_, pixel[a], geometry.axes[a]);
    }
    summary = combine_axes(axes_, s.non_finite_fill);
    offset[0] = 0;
    for (int a = 0; a < rank_; ++a, count *= taps_) {
      for (int k = taps_; k-- > 0;) {
        const int64_t at = axes_[a].index[k];
        for (int j = 0; j < count; ++j) {
          offset[k * count + j] =
              at < 0 || offset[j] == kDropped ? kDropped : offset[j] + at * image.stride[a];
        }
      }
    }
  }

  // Gives each tap of a channel times `factor`, and zero for those that are dropped.
  template <class S>
  GRIDWARP_INLINE void read(const Image& image, int64_t channel, double factor,
                            double* values) const {
    const S* plane = static_cast<const S*>(image.data) + index_of(image, item, channel);
    for (int tap = 0; tap < count; ++tap) {
      values[tap] = offset[tap] == kDropped ? 0 : factor * widen<double>(plane[offset[tap]]);
    }
  }

  // The weighted sum of one value per tap, or its derivative along one axis.
  double blend(const double* values, int differentiated_axis = -1) const {
    double sums[kMostTaps / kMaxTaps];
    with_taps<1>(taps_, [&]<int T>(Constant<T>) GRIDWARP_LAMBDA {
      for (int a = 0, left = count / T; a < rank_; ++a, left /= T, values = sums) {
        const auto& weight = a == differentiated_axis ? axes_[a].slope : axes_[a].weight;
        for (int j = 0; j < left; ++j) {
          double sum = 0;
          GRIDWARP_UNROLL
          for (int k = 0; k < T; ++k) sum = mul_add(weight[k], values[j * T + k], sum);
          sums[j] = sum;
        }
      }
    });
    return values[0];
  }

  double weight(int tap) const {
    double product = 1;
    for (int a = rank_; a-- > 0;) product *= axes_[a].weight[digit(tap, a)];
    return product;
  }

  int64_t outermost_index(int tap) const { return axes_[rank_ - 1].index[digit(tap, rank_ - 1)]; }

  int64_t item, index;
  int count = 1;
  int64_t offset[kMostTaps];
  PointSummary<kMaxRank, double> summary;

 private:
  int digit(int tap, int axis) const { return tap / power(taps_, axis) % taps_; }

  int rank_, taps_;
  // Past the rank, only their neutral summary is used.
  AxisStencil<kMaxTaps, double> axes_[kMaxRank];
};

// Calls body(S{}, Point, i) with the image's element type, for each i of points.points.
template <class Body>
void for_points(const Sampling& s, const Points& points, const Image& image, const Body& body) {
  const Geometry geometry(s);
  const Span& span = points.span;
  for (int i = 0; i < points.count; ++i) {
    const auto [run, along] = div(points.points[i], span.count / span.runs);
    const Point point(s, geometry, image, span.item + (span.step == 0 ? run : 0),
                      span.first + run * span.step + along);
    with_element(image.dtype, [&](auto type) { body(type, point, i); });
  }
}

double value_at(const View& view, const Point& point, int64_t channel) {
  return read_float<double>(view.data, view.dtype,
                            index_of(view, point.item, channel, point.index));
}

}  // namespace

void sample(const Sampling& s, const Points& points, const Image& input, const View& output) {
  GRIDWARP_PATH("exact: sample");
  for_points(s, points, input, [&]<class S>(S, const Point& point, int) {
    for (int64_t c = 0; c < s.channels; ++c) {
      const int64_t to = index_of(output, point.item, c, point.index);
      if (s.filter.taps == 1 && point.offset[0] != kDropped) {
        assert(input.dtype == output.dtype);
        memcpy(static_cast<S*>(output.data) + to,
               static_cast<const S*>(input.data) + index_of(input, point.item, c) + point.offset[0],
               sizeof(S));
        continue;
      }
      double values[kMostTaps];
      point.read<S>(input, c, 1, values);
      const double sum = add_fill(point.blend(values), point.summary.fill_weight, fill_of(s, c));
      write_element(output.data, output.dtype, to,
                    rounds_half_away(s, output.dtype) ? round_half_away(sum) : sum);
    }
  });
}

void repair(const Sampling& s, const Points& points, const Image& input, Range channels,
            const View& values, int64_t origin) {
  GRIDWARP_PATH("exact: repair");
  for_points(s, points, input, [&]<class S>(S, const Point& point, int i) {
    for (int64_t c = channels.begin; c < channels.end; ++c) {
      const int64_t at = index_of(values, 0, c - channels.begin, points.points[i] - origin);
      if (is_finite(read_float<double>(values.data, values.dtype, at))) continue;
      double taps[kMostTaps];
      point.read<S>(input, c, 1, taps);
      write_float(values.data, values.dtype, at, point.blend(taps));
    }
  });
}

void gradient(const Sampling& s, const Points& points, const Image& input, const View& grad_output,
              const View& gradient) {
  GRIDWARP_PATH("exact: gradient");
  for_points(s, points, input, [&]<class S>(S, const Point& point, int i) {
    double sums[kMaxRank] = {};
    for (int64_t c = 0; c < s.channels; ++c) {
      const double grad = value_at(grad_output, point, c);
      double values[kMostTaps];
      point.read<S>(input, c, grad, values);
      for (int a = 0; a < s.coords.rank; ++a) {
        sums[a] +=
            add_fill(point.blend(values, a), point.summary.fill_slope[a], grad * fill_of(s, c));
      }
    }
    for (int a = 0; a < s.coords.rank; ++a) {
      write_float(gradient.data, gradient.dtype, index_of(gradient, 0, a, points.points[i]),
                  point.summary.still[a] ? 0 : sums[a]);
    }
  });
}

void scatter(const Sampling& s, const Points& points, const View& grad_output, const Image& sums,
             Range channels, Range band) {
  GRIDWARP_PATH("exact: scatter");
  for_points(s, points, sums, [&]<class S>(S, const Point& point, int) {
    for (int tap = 0; tap < point.count; ++tap) {
      const int64_t outer = point.outermost_index(tap);
      if (point.offset[tap] == kDropped || outer < band.begin || outer >= band.end) continue;
      const double weight = point.weight(tap);
      for (int64_t c = channels.begin; c < channels.end; ++c) {
        S& sum = static_cast<S*>(sums.data)[index_of(sums, point.item, c) + point.offset[tap]];
        sum = narrow<S>(widen<double>(sum) + weight * value_at(grad_output, point, c));
      }
    }
  });
}

}  // namespace gridwarp::exact
