// The two halves of the backward pass for one tile.
#pragma once

#include "cpu/locate/locate.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/loose.h"
#include "cpu/sample/backward_passes.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// One per thread. `grad_input` is in F.
template <class F>
class TileBackward {
 public:
  TileBackward(const Sampling& s, const WaveTensors& b, Spread spread)
      : s_(s), b_(b), locator_(s), loose_(s) {
    if (b.grad_input.data != nullptr) scatter_ = choose_scatter<F>(s, b.grad_input);
    if (b.grad_coords.data == nullptr) return;
    differentiate_ = choose_differentiate<F>(s, b.input);
    input_window_ = window_of(s, b.input, whole_band(s), spread);
    // Only linear slopes sum to exactly zero, so that a large fill cannot leak into another axis.
    adds_fill_slopes_ = s.fill != nullptr && !s.non_finite_fill && s.filter.taps == 2;
    for (int a = 0; a < s.coords.rank; ++a)
      adds_fill_slopes_ &= s.padding[a].fills && s.order[a] == 0;
  }

  void read(const Span& span, int64_t step) {
    span_ = span;
    locator_.read(span, step);
  }

  // The gradient of the coordinates, over all items that share them. A matrix's goes to `sums`.
  void differentiate(MatrixSums* sums) {
    using V = Lanes<F>;
    const Coordinates& c = s_.coords;
    locator_.locate(input_window_, true, tile_);
    differentiate_span(span_, total_);
    for (int64_t item = c.batch; item < s_.batch; ++item) {
      GRIDWARP_PATH("backward: coordinates shared by items");
      differentiate_span({item, span_.first, span_.count, span_.runs, span_.step}, single_);
      update_total([&](int a, int i, V total) { return total + load<V>(single_.axis[a] + i); });
    }
    if (!c.pixel_units) {
      F scale[kMaxRank];
      for (int a = 0; a < c.rank; ++a) scale[a] = units_of<F>(s_, a).scale;
      update_total([&](int a, int, V total) { return total * scale[a]; });
    }
    if (is_matrix(c.source)) return add_matrix_gradient(c, span_, total_, *sums);
    if (b_.adds_to_coords) {
      GRIDWARP_PATH("backward: adds to an earlier wave");
      read_components(c, b_.grad_coords, span_, single_);
      update_total([&](int a, int i, V total) { return total + load<V>(single_.axis[a] + i); });
    }
    write_components(c, b_.grad_coords, span_, total_);
  }

  // With `located`, the windows that differentiate() found hold for `window` too.
  void scatter(const Window& window, Range channels, bool located) {
    if (located) GRIDWARP_PATH("backward: one location for both gradients");
    if (!located) locator_.locate(window, false, tile_);
    const auto scatter_part = [&](const Part<F>& part) {
      PointSet redo = tile_.loose;
      find_non_finite(tile_.edge, part, scatter_.across, redo);
      PointSet omitted = tile_.skipped;
      omitted.add(redo);
      scatter_.run({tile_, window, b_.grad_input, span_.item, part}, omitted);
      if (loose_.locate(locator_, span_, redo, false))
        loose_.scatter(b_.grad_input, part, window.band);
    };
    staging_.read(b_.grad_output, span_, channels, scatter_.across, scatter_part);
  }

 private:
  template <class Update>
  void update_total(const Update& update) {
    for (int a = 0; a < s_.coords.rank; ++a) {
      for (int i = 0, count = span_.count; i < count; i += kLanes<F>) {
        store(total_.axis[a] + i, update(a, i, load<Lanes<F>>(total_.axis[a] + i)));
      }
    }
  }

  // Where every dropped tap reads the fill, the fill gains the weight that the window loses.
  void add_fill_slopes(const Part<F>& part, Positions<F>& gradient) const {
    using V = Lanes<F>;
    const int rank = s_.coords.rank;
    tile_.edge.template for_vectors<V>(tile_.count, [&](int i, uint32_t lanes) GRIDWARP_LAMBDA {
      GRIDWARP_PATH("backward: the fill's slope from a window");
      V dot{};
      for (int c = 0; c < part.channels; ++c) {
        const V grad = generate<V>([&](int j) GRIDWARP_LAMBDA {
          return *part.values.at(c, smaller(i + j, tile_.count - 1));
        });
        dot += grad * static_cast<F>(fill_of(s_, part.first_channel + c));
      }
      const auto is_wanted = lanes_without<V>(~lanes | tile_.skipped.template lanes<V>(i));
      for (int a = 0; a < rank; ++a) {
        V lost = dot;
        for (int b = 0; b < rank; ++b) {
          const auto& rows = b == a ? tile_.slope[b] : tile_.weight[b];
          lost *= load<V>(rows[0] + i) + load<V>(rows[1] + i);
        }
        store(gradient.axis[a] + i, load<V>(gradient.axis[a] + i) - zero_unless(is_wanted, lost));
      }
    });
  }

  void differentiate_span(const Span& span, Positions<F>& gradient) {
    const int rank = s_.coords.rank;
    const auto differentiate_part = [&](const Part<F>& part) {
      differentiate_.run({tile_, input_window_, b_.input, span.item, part}, gradient);
      if (adds_fill_slopes_) add_fill_slopes(part, gradient);
    };
    staging_.read(b_.grad_output, span, {0, s_.channels}, differentiate_.across,
                  differentiate_part);

    PointSet redo = tile_.loose;
    // The loops know nothing of the fill's slope, which only points on an edge feel.
    const bool has_fill = (s_.fill != nullptr || s_.non_finite_fill) && pads_with_fill(s_);
    if (has_fill && !adds_fill_slopes_) redo.add(tile_.edge);
    // At an edge or a clamp, a zero weight or slope may have met inf or NaN in the image.
    PointSet suspects = tile_.edge;
    suspects.add(tile_.still);
    const Block<F> block{&gradient.axis[0][0], kTileRow, 1};
    find_non_finite<F>(suspects, {0, rank, {0, span.count}, block}, Across::points, redo);
    if (!loose_.locate(locator_, span, redo, true)) return;
    staging_.read(b_.grad_output, span, {0, s_.channels}, differentiate_.across,
                  [&](const Part<F>& part) { loose_.differentiate(b_.input, part, gradient); });
  }

  const Sampling& s_;
  const WaveTensors& b_;
  Differentiate<F> differentiate_{};
  Scatter<F> scatter_{};
  bool adds_fill_slopes_ = false;
  Span span_{};
  Window input_window_;
  Locator<F> locator_;
  LoosePoints<F> loose_;
  Tile<F> tile_;
  Positions<F> total_, single_;
  Staging<F> staging_;
};

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
