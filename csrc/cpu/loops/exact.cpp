#include "cpu/loops/exact.h"

#include "core/stencil.h"

namespace gridwarp::exact {
namespace {

// Out of line, or every tap would hold a copy of the switch over types.
__attribute__((noinline)) double read(const Image& image, int64_t index) {
  return read_element(image.data, image.dtype, index);
}

double read(const View& view, int64_t item, int64_t channel, int64_t point) {
  return read_float<double>(view.data, view.dtype, index_of(view, item, channel, point));
}

double fill_of(const Sampling& s, int64_t channel) {
  return s.fill == nullptr ? 0 : s.fill[channel * s.fill_stride];
}

// Calls body(stencil, item, point, i).
template <class Body>
void for_stencils(const Sampling& s, const Points& points, const Body& body) {
  const auto geometry = geometry_of<double>(s);
  with_stencil_shape<1, 2, 4>(s, [&](auto rank, auto taps) {
    for (int i = 0; i < points.count; ++i) {
      const int64_t number = points.first + points.points[i];
      const int64_t item = points.item + number / s.coords.points;
      const int64_t point = number % s.coords.points;
      body(Stencil<rank, taps, double>(geometry, item, point), item, point, i);
    }
  });
}

}  // namespace

void sample(const Sampling& s, const Points& points, const Image& input, const View& output) {
  for_stencils(s, points, [&](const auto& stencil, int64_t item, int64_t point, int) {
    for (int64_t c = 0; c < s.channels; ++c) {
      const auto index = [&](int tap) {
        return index_of(input, item, c) + stencil.template offset<int64_t>(tap, input);
      };
      const int64_t to = index_of(output, item, c, point);
      if (s.taps == 1 && stencil.is_inside(0)) {
        const int bytes = element_bytes(input.dtype);
        memcpy(static_cast<char*>(output.data) + to * bytes,
               static_cast<const char*>(input.data) + index(0) * bytes, bytes);
        continue;
      }
      const double sum = stencil.template gather<1>(
          [&](int tap) { return Pack<double, 1>{read(input, index(tap))}; })[0];
      write_element(output.data, output.dtype, to,
                    add_fill(sum, stencil.fill_weight, fill_of(s, c)));
    }
  });
}

void gradient(const Sampling& s, const Points& points, const Image& input, const View& grad_output,
              double (*gradient)[kMaxRank]) {
  for_stencils(s, points, [&](const auto& stencil, int64_t item, int64_t point, int i) {
    decltype(stencil.fill_slope) sum{};
    for (int64_t c = 0; c < s.channels; ++c) {
      const double grad = read(grad_output, item, c, point);
      const int64_t plane = index_of(input, item, c);
      stencil.add_gradient(
          [&](int tap) {
            return grad * read(input, plane + stencil.template offset<int64_t>(tap, input));
          },
          grad * fill_of(s, c), sum);
    }
    memcpy(gradient[i], &sum, sizeof(sum));
  });
}

void scatter(const Sampling& s, const Points& points, const View& grad_output, const Image& sums,
             Range channels, Range band) {
  for_stencils(
      s, points,
      [&]<int R, int T>(const Stencil<R, T, double>& stencil, int64_t item, int64_t point, int) {
        for (int tap = 0; tap < power(T, R); ++tap) {
          const int64_t outer = stencil.index[R - 1][digit_of<T>(tap, R - 1)];
          if (!stencil.is_inside(tap) || outer < band.begin || outer >= band.end) continue;
          const auto offset = stencil.template offset<int64_t>(tap, sums);
          for (int64_t c = channels.begin; c < channels.end; ++c) {
            const int64_t index = index_of(sums, item, c) + offset;
            const double term = stencil.tap_weight(tap) * read(grad_output, item, c, point);
            write_float(sums.data, sums.dtype, index, read(sums, index) + term);
          }
        }
      });
}

}  // namespace gridwarp::exact
