// The forward loops, which take one point through a thread's channels.
#pragma once

#include "cuda/access.h"
#include "cuda/fill.h"
#include "cuda/stencil.h"

namespace gridwarp::cuda {

template <class I>
struct GatherJob {
  Places<I> places;
  Planes<I> input;
  Points output;
  bool vector_output;
  bool rounds_away;  // which only AnyElement does
};

template <class I>
GatherJob<I> gather_job(const Sampling& s, const Mapping& m, const Image& input,
                        const View& output) {
  return {places_of<I>(m), planes_of<I>(input, m), points_of(output, m), has_vectors(s, output),
          rounds_away(s, output.dtype)};
}

template <class A, class Stencil, class Taps>
GRIDWARP_DEVICE auto blend_sheet(const Stencil& stencil, const Taps& taps) {
  return blend<Stencil::kSheetRank - 1, 0, Stencil::kAxisTaps, typename A::F, A::kWidth>(
      [&](int a, int k) { return stencil.axes[a].weight[k]; },
      [&](int tap) { return A::values_of(taps[tap]); });
}

// Sums the axes up to `Axis` in the order of blend(), with loops over those beyond a sheet.
template <class A, int Axis, class Stencil, class I>
GRIDWARP_DEVICE auto blend_sheets(const Stencil& stencil, const Planes<I>& image, char* plane,
                                  I outer_offset) {
  using F = typename A::F;
  if constexpr (Axis < Stencil::kSheetRank) {
    return blend_sheet<A>(
        stencil, A::load_taps(stencil, stencil.addresses(image, outer_offset), plane, image.dtype));
  } else {
    typename A::Values sums{};
    stencil.template loop_along<Axis>(image, [&](I offset, F weight, F) {
      const auto terms = blend_sheets<A, Axis - 1>(stencil, image, plane, outer_offset + offset);
      GRIDWARP_UNROLL
      for (int i = 0; i < A::kWidth; ++i) sums[i] = mul_add(weight, terms[i], sums[i]);
    });
    return sums;
  }
}

// Calls take(step, sums) for each of a thread's steps over the channels, in no fixed order.
template <class A, class Stencil, class I, class Take>
GRIDWARP_DEVICE void blend_channels(const Planes<I>& input, Walk planes, const Place<I>& at,
                                    const Stencil& stencil, const Take& take) {
  if constexpr (Stencil::kSheetRank == Stencil::kRank) {
    const auto address_of = stencil.addresses(input, 0);
    overlap_steps<Stencil::kOverlap>(at, [&](I step) {
      return [&, step, taps = A::load_taps(stencil, address_of, planes.at(step), input.dtype)] {
        take(step, blend_sheet<A>(stencil, taps));
      };
    });
  } else {
    GRIDWARP_NO_UNROLL
    for (I step = at.begin; step < at.end; ++step) {
      take(step, blend_sheets<A, Stencil::kRank - 1>(stencil, input, planes.at(step), I{0}));
    }
  }
}

template <class A, class Stencil, class F, class I>
GRIDWARP_DEVICE void gather(const GatherJob<I>& job, const Place<I>& at, const Stencil& stencil,
                            const Fill<F>& fill) {
  const Walk planes = job.input.walk(at, at.slice);
  const Walk results = job.output.walk(at, at.slice);
  blend_channels<A>(job.input, planes, at, stencil, [&](I step, typename A::Values sums) {
    if (!Stencil::kInterior && fill.used) {
      GRIDWARP_UNROLL
      for (int i = 0; i < A::kWidth; ++i) {
        sums[i] = add_fill(sums[i], stencil.summary.fill_weight, fill.of(at.channel_of(step) + i));
      }
    }
    if constexpr (A::kAny) {
      if (job.rounds_away) sums[0] = round_away(sums[0]);
    }
    A::store_point(results.at(step), job.output, job.vector_output, sums);
  });
}

// Nearest copies bits, so its kernels know only the size of `Bits`, which is one element or a
// vector of channels. Where the tap is dropped, it writes outside(channel).
template <class Bits, class I, class Outside>
GRIDWARP_DEVICE void copy_pixel(const GatherJob<I>& job, const Place<I>& at, bool is_inside,
                                I offset, const Outside& outside) {
  Walk pixels = job.input.walk(at, at.slice);
  if (is_inside) pixels.first = job.input.pixel(pixels.first, offset);
  const Walk results = job.output.walk(at, at.slice);
  overlap_steps<4>(at, [&](I step) {
    const Bits bits = is_inside ? load_constant(reinterpret_cast<const Bits*>(pixels.at(step)))
                                : outside(at.channel_of(step));
    return [&, step, bits] { *reinterpret_cast<Bits*>(results.at(step)) = bits; };
  });
}

// Chooses the instance of copy_pixel, and calls body(Bits, F, GatherJob, Mapping).
template <class Body>
void with_copy_job(const Sampling& s, const Image& input, const View& output, Runtime& runtime,
                   const Body& body) {
  const bool vectors = s.fill == nullptr && has_vectors(s, input) && has_vectors(s, output);
  const Mapping m =
      map_threads(s, output, {.width = vectors ? vector_width(input.dtype) : 1}, runtime);
  const auto run = [&]<class F>(F) {
    const auto job = gather_job<IndexFor<F>>(s, m, input, output);
    const auto with_job = [&](auto bits) { body(bits, F{}, job, m); };
    vectors ? with_job(uint4{}) : with_bits(input.dtype, with_job);
  };
  needs_wide(s, input) ? run(double{}) : run(float{});
}

}  // namespace gridwarp::cuda
