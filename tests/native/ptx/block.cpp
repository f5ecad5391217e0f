#include "block.h"

#include <algorithm>
#include <numeric>

#include "thread.h"

namespace ptx {
namespace {

using State = Thread::State;

constexpr int kWarp = 32;

std::vector<unsigned> shuffled(size_t count, std::mt19937& generator) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  return order;
}

int source_lane(Shuffle shuffle, int lane, int operand) {
  switch (shuffle) {
    case Shuffle::up: return lane - operand;
    case Shuffle::down: return lane + operand;
    case Shuffle::butterfly: return lane ^ operand;
    default: return operand % kWarp;
  }
}

// The operands are the value, the distance, the width of a group of lanes, and the mask.
void complete_shuffle(std::span<Thread> warp, const Instruction& shuffle) {
  Value values[kWarp];
  for (int lane = 0; lane < kWarp; ++lane) {
    if (warp[lane].state == State::finished) throw Fault("a lane has left before a shuffle");
    if (warp[lane].read(shuffle.sources[2]) >= kWarp) throw Fault("a shuffle in groups is unknown");
    values[lane] = warp[lane].peek(shuffle.sources[0]);
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    Thread& thread = warp[lane];
    const auto distance = static_cast<int>(thread.read(shuffle.sources[1]));
    const int source = source_lane(shuffle.shuffle, lane, distance);
    const bool exists = source >= 0 && source < kWarp;
    thread.write(shuffle.results[0], values[exists ? source : lane]);
    if (shuffle.results.size() > 1) thread.write(shuffle.results[1], {exists ? 1U : 0U, true});
  }
}

// Lanes that have ended do not vote.
void complete_vote(std::span<Thread> warp, const Instruction& vote, Votes& votes) {
  const bool all = std::ranges::all_of(warp, [&](const Thread& thread) {
    return thread.state == State::finished || thread.read(vote.sources[0]) != 0;
  });
  for (Thread& thread : warp) thread.write(vote.results[0], {all ? 1U : 0U, true});
  (all ? votes.passed : votes.failed) = true;
}

// Completes the shuffle or vote that a warp waits at, and says whether there was one.
bool complete_exchange(std::span<Thread> warp, Votes& votes) {
  const auto first = std::ranges::find(warp, State::at_exchange, &Thread::state);
  if (first == warp.end()) return false;
  const Instruction& exchange = first->instruction();
  for (Thread& thread : warp) {
    if (thread.state == State::finished) continue;
    if (&thread.instruction() != &exchange ||
        static_cast<uint32_t>(thread.read(exchange.sources.back())) != UINT32_MAX) {
      throw Fault("only part of a warp takes part in `" + std::string(exchange.text) + "`");
    }
    thread.state = State::ready;
  }
  exchange.op == Op::vote ? complete_vote(warp, exchange, votes) : complete_shuffle(warp, exchange);
  return true;
}

// Each warp runs as far as it can before the next starts, which exposes a missing barrier.
void run_block(std::span<Thread> threads, std::mt19937& generator, Votes& votes,
               int64_t& instructions_left) {
  const auto any = [&](State state) {
    return std::ranges::count(threads, state, &Thread::state) > 0;
  };
  while (true) {
    for (const unsigned number : shuffled(threads.size() / kWarp, generator)) {
      const auto warp = threads.subspan(number * kWarp, kWarp);
      const auto lanes = shuffled(kWarp, generator);
      do {
        for (const unsigned lane : lanes) warp[lane].run(instructions_left);
      } while (complete_exchange(warp, votes));
    }
    if (!any(State::at_barrier)) return;
    if (any(State::finished)) throw Fault("some threads left while others wait at a barrier");
    for (Thread& thread : threads) thread.state = State::ready;
  }
}

}  // namespace

Votes run_kernel(const Program& program, const Launch& launch, const GlobalMemory& global,
                 std::mt19937& generator, int64_t& instructions_left) {
  if (launch.threads % kWarp != 0) throw Fault("the interpreter knows only blocks of whole warps");
  // This is about the time to start the threads, and refuses a huge launch at once.
  constexpr int64_t kInstructionsToStart = 100;
  instructions_left -= kInstructionsToStart * launch.threads * launch.blocks_x * launch.blocks_y;
  if (instructions_left < 0) throw Fault("too many threads");
  Window argument;
  argument.reset(program.argument_bytes);
  for (uint64_t i = 0; i < program.argument_bytes; ++i) {
    argument.store(i, 1, {static_cast<uint8_t>(launch.argument[i]), true});
  }
  Window shared;
  std::vector<Thread> threads(launch.threads);
  for (Thread& thread : threads) thread.memory = {&global, &argument, &shared, {}};

  Votes votes;
  for (const unsigned block : shuffled(size_t{launch.blocks_x} * launch.blocks_y, generator)) {
    shared.reset(program.shared_bytes);
    for (unsigned i = 0; i < launch.threads; ++i) {
      const uint64_t specials[] = {0, i, block % launch.blocks_x, block / launch.blocks_x,
                                   launch.blocks_x};
      threads[i].start(program, specials);
    }
    run_block(threads, generator, votes, instructions_left);
  }
  return votes;
}

}  // namespace ptx
