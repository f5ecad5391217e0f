// Finds the voters of each point, and shares the ballots among threads.
#include "cpu/labels/ballot.h"
#include "cpu/locate/positions.h"
#include "cpu/operators.h"
#include "cpu/plan/threads.h"

namespace gridwarp {
inline namespace GRIDWARP_TARGET {
namespace {

using V = Ballot::V;

// Of two voters with the same weight, the last counts as the nearest.
GRIDWARP_INLINE void put_even_last(Voters<V>& voters) {
  const V first = voters.index[0];
  const V second = voters.index[1];
  // The first may be a marker, and then stands for pixel -1.
  const auto swaps =
      (voters.fraction == 0.5) & (first >= 0) & (2 * Math<V>::floor(first / 2) == first);
  voters = {{swaps ? second : first, swaps ? first : second}, voters.fraction};
}

// `P` is the precision of the coordinates.
template <class P>
void vote_at_coordinates(const Sampling& s, const Image& input, const View& output,
                         Runtime& runtime) {
  GRIDWARP_PATH("labels: sampled");
  const Coordinates& c = s.coords;
  const Lattice<P> lattice = lattice_of<P>(c);
  Units<P> units[kMaxRank];
  Axis<double> axes[kMaxRank];
  for (int a = 0; a < c.rank; ++a) {
    units[a] = units_of<P>(s, a);
    axes[a] = axis_of<double>(s, a);
  }
  const auto enter = [&]<int R>(const Positions<P>& positions, int count, Ballot& ballot) {
    for (int i = 0; i < count; i += kLanes<double>) {
      Pack<Voters<V>, R> voters;
      GRIDWARP_UNROLL
      for (int a = 0; a < R; ++a) {
        const auto coordinate = load<Vec<P, kLanes<double>>>(positions.axis[a] + i);
        voters[a] = voters_at(convert<double>(units[a].to_pixel(coordinate)), axes[a]);
        if (s.vote_ties == VoteTies::nearest_even) put_even_last(voters[a]);
      }
      ballot.enter(i, voters, input);
    }
  };

  const int64_t per_item = ceil_div(c.points, Ballot::kPoints);
  const int workers = workers_for(runtime, sample_count(s) << c.rank);
  parallel_ranges(runtime, workers, s.batch * per_item, [&](Range range) {
    auto& positions = make_for_thread<Positions<P>>();
    auto& ballot = make_for_thread<Ballot>();
    ballot.prefers_nearest = s.vote_ties != VoteTies::lowest;
    for (int64_t task = range.begin; task < range.end; ++task) {
      const int64_t item = task / per_item;
      const int64_t first = task % per_item * Ballot::kPoints;
      const int count = static_cast<int>(smaller<int64_t>(Ballot::kPoints, c.points - first));
      read_positions(c, lattice, {item, first, count, 1}, positions);
      with_rank(c.rank, [&]<int R>(Constant<R>) {
        enter.template operator()<R>(positions, count, ballot);
      });
      for (int64_t channel = 0; channel < s.channels; ++channel) {
        ballot.count_votes(c.rank, starting_at(input, item, channel).data, fill_of(s, channel),
                           starting_at(output, item, channel, first), count);
      }
    }
  });
}

template <int R>
void vote_along_lines(const Resizing& r, Runtime& runtime) {
  GRIDWARP_PATH("labels: resized");
  const int64_t* from = r.input_size;
  const int64_t* to = r.output_size;
  const Image input{const_cast<void*>(r.from),  // NOLINT(*-const-cast): Image has no const twin
                    r.dtype,
                    from[0] * from[1] * from[2] * r.inner,
                    1,
                    {r.inner, from[0] * r.inner, from[0] * from[1] * r.inner}};
  const View lines{r.to, r.dtype, to[0] * r.inner, 1, r.inner};
  ResizeAxis<double> axes[R];
  for (int a = 0; a < R; ++a) axes[a] = resize_axis_of<double>(r, a);

  const int64_t per_line = ceil_div(to[0], Ballot::kPoints);
  const int64_t count_of_lines = r.outer * to[1] * to[2];
  const int workers = workers_for(runtime, count_of_lines * to[0] * r.inner << R);
  parallel_ranges(runtime, workers, count_of_lines * per_line, [&](Range range) {
    auto& ballot = make_for_thread<Ballot>();
    for (int64_t task = range.begin; task < range.end; ++task) {
      const int64_t line = task / per_line;
      const int64_t first = task % per_line * Ballot::kPoints;
      const int count = static_cast<int>(smaller<int64_t>(Ballot::kPoints, to[0] - first));
      const int64_t index[] = {first, line % to[1], line / to[1] % to[2]};
      Pack<Voters<V>, R> voters;
      for (int a = 1; a < R; ++a) voters[a] = voters_at(broadcast<V>(index[a]), axes[a]);
      for (int i = 0; i < count; i += kLanes<double>) {
        voters[0] = voters_at(lane_numbers<V>() + static_cast<double>(first + i), axes[0]);
        ballot.enter(i, voters, input);
      }
      for (int64_t channel = 0; channel < r.inner; ++channel) {
        ballot.count_votes(R, starting_at(input, line / to[1] / to[2], channel).data, 0,
                           starting_at(lines, line, channel, first), count);
      }
    }
  });
}

}  // namespace

void sample_labels(const Sampling& s, const Image& input, const View& output, Runtime& runtime) {
  if (has_double_coordinates(s.coords))
    return vote_at_coordinates<double>(s, input, output, runtime);
  vote_at_coordinates<float>(s, input, output, runtime);
}

void resize_labels(const Resizing& r, Runtime& runtime) {
  with_rank(r.rank, [&]<int R>(Constant<R>) { vote_along_lines<R>(r, runtime); });
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
