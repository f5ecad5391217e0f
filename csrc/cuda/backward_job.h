// What the two halves of the backward kernel are given.
#pragma once

#include "cuda/access.h"
#include "cuda/fill.h"
#include "cuda/locator.h"

namespace gridwarp::cuda {

template <class F>
struct BackwardJob {
  using I = IndexFor<F>;

  Places<I> places;
  Locator<F> locator;
  Points grad_output;
  Planes<I> input;
  Planes<I> grad_input;  // zeroed sums
  Points grad_coords;    // with the components in axis order
  Fill<F> fill;
  F* partials;  // see sum_partials; null when one thread has a point's whole gradient
  bool vector_grad, differentiates, scatters;

  // Calls body(item, walk over grad_output) for each item of a thread.
  template <bool HasOneItem, class Body>
  GRIDWARP_DEVICE void for_items(const Place<I>& at, const Body& body) const {
    I item = at.slice;
    GRIDWARP_NO_UNROLL
    do {
      body(item, grad_output.walk(at, item));
      item += places.slices;
    } while (!HasOneItem && item < places.batch);
  }

  template <class A>
  GRIDWARP_DEVICE auto load_grad(const char* from) const {
    return A::load_point(from, grad_output, vector_grad);
  }
};

}  // namespace gridwarp::cuda
