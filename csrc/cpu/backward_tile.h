// The two halves of the backward pass for one tile.
#pragma once

#include "cpu/backward_passes.h"
#include "cpu/locate/locate.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/loose.h"
#include "cpu/simd/memory.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {

// One per thread. `grad_input` is in F.
template <class F>
class TileBackward {
 public:
  TileBackward(const Sampling& s, const WaveTensors& b, Spread spread) : s_(s), b_(b), locator_(s), loose_(s) {
    if (b.grad_input.data != nullptr) scatter_ = choose_scatter<F>(s, b.grad_input);
    if (b.grad_coords.data == nullptr) return;
    differentiate_ = choose_differentiate<F>(s, b.input);
    input_window_ = window_of(s, b.input, whole_band(s), spread);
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
      if (loose_.locate(locator_, span_, redo, false)) loose_.scatter(b_.grad_input, part, window.band);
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

  void differentiate_span(const Span& span, Positions<F>& gradient) {
    const int rank = s_.coords.rank;
    const auto differentiate_part = [&](const Part<F>& part) {
      differentiate_.run({tile_, input_window_, b_.input, span.item, part}, gradient);
    };
    staging_.read(b_.grad_output, span, {0, s_.channels}, differentiate_.across,
                  differentiate_part);

    PointSet redo = tile_.loose;
    // The loops know nothing of the fill's slope, which only points on an edge feel.
    if ((s_.fill != nullptr || s_.non_finite_fill) && pads_with_fill(s_)) redo.add(tile_.edge);
    // These may have multiplied a zero weight or slope by inf or NaN.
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
