// The threads of a block that share the prefilter of one line. TeamOfOne in core/prefilter.h says
// what each member is for.
//
// A recursion is linear. So each thread first runs its stretch from zero, and notes the result and
// how much of an entering sum would be left. Those notes give each the sum that enters its stretch.
#pragma once

#include <bit>
#include <cmath>

#include "cuda/launch.h"

namespace gridwarp::cuda {

// A team has 2^team_bits() threads. Going through the notes of the others then takes about as long
// as a stretch. It depends on the length alone, so that a line's result does too.
inline int team_bits(int64_t length) {
  const double threads =
      clamp<double>(std::sqrt(static_cast<double>(length) / 2), 1, kBlockThreads);
  return std::bit_width(static_cast<unsigned>(threads)) - 1;
}

template <class F>
struct TeamNotes {
  F sums[kBlockThreads], factors[kBlockThreads];
};

// Neighbouring threads have neighbouring lines. All threads of the block must make every call.
template <class F>
class LineTeam {
  using Values = Pack<F, 1>;

 public:
  GRIDWARP_DEVICE LineTeam(int bits, int64_t lines, int64_t length, TeamNotes<F>& notes)
      : teams_(kBlockThreads >> bits), length_(length), notes_(notes) {
    line = int64_t{blockIdx.x} * teams_ + own() % teams_;
    const int64_t member = own() / teams_;
    begin = line < lines ? length * member >> bits : 0;
    end = line < lines ? length * (member + 1) >> bits : 0;
  }

  GRIDWARP_DEVICE bool has_start() const { return begin == 0 && end > 0; }
  GRIDWARP_DEVICE bool has_end() const { return end == length_; }
  GRIDWARP_DEVICE void meet() const { __syncthreads(); }

  GRIDWARP_DEVICE Values largest(Values most) const {
    notes_.sums[own()] = most[0];
    meet();
    for (int t = own() % teams_; t < kBlockThreads; t += teams_) {
      most[0] = larger(notes_.sums[t], most[0]);
    }
    meet();
    return most;
  }

  template <int Step, class Term>
  GRIDWARP_DEVICE Values carried(Values sum, F z, int64_t from, int64_t to,
                                 const Term& term) const {
    const int first = own() % teams_ + (Step > 0 ? 0 : kBlockThreads - teams_);
    F own_sum = own() == first ? sum[0] : 0;
    F factor = 1;
    for (int64_t i = from; i != to; i += Step) {
      own_sum = mul_add(z, own_sum, term(i)[0]);
      factor *= z;
    }
    notes_.sums[own()] = own_sum;
    notes_.factors[own()] = factor;
    meet();
    if (own() != first) sum[0] = 0;
    for (int t = first; t != own(); t += Step * teams_) {
      sum[0] = mul_add(notes_.factors[t], sum[0], notes_.sums[t]);
    }
    return sum;
  }

  int64_t line, begin, end;  // a thread past the last line has an empty stretch

 private:
  static GRIDWARP_DEVICE int own() { return static_cast<int>(threadIdx.x); }

  int teams_;  // in a block
  int64_t length_;
  TeamNotes<F>& notes_;
};

}  // namespace gridwarp::cuda
