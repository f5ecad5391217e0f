#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

// NOLINTBEGIN(bugprone-reserved-identifier): AddressSanitizer's, whose header clang-tidy lacks
extern "C" void __sanitizer_start_switch_fiber(void** fake_stack, const void* stack, size_t bytes);
extern "C" void __sanitizer_finish_switch_fiber(void* fake_stack, const void** stack,
                                                size_t* bytes);
// NOLINTEND(bugprone-reserved-identifier)

dim3 threadIdx, blockIdx, gridDim;

namespace shim {
namespace {

constexpr int kWarp = 32;
constexpr size_t kStackBytes = size_t{256} << 10;

enum class State : uint8_t { ready, at_barrier, at_shuffle, finished };

struct Thread {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(kStackBytes);
  bool started = false;
  State state = State::finished;
  unsigned mask = 0;
  uint64_t value = 0;
  int source = 0;
};

std::mt19937 generator;  // NOLINT(bugprone-random-generator-seed): seed() sets it
std::vector<Thread> threads;
const std::function<void()>* current_kernel = nullptr;
ucontext_t scheduler;
const void* scheduler_stack = nullptr;
size_t scheduler_stack_bytes = 0;

[[noreturn]] void fail(const char* message) {
  fprintf(stderr, "CUDA shim: %s\n", message);
  abort();
}

// Not swapcontext: AddressSanitizer's version of it wipes what it knows of the stack.
void switch_to(ucontext_t& from, const ucontext_t& to, const void* stack, size_t bytes) {
  void* fake_stack = nullptr;
  volatile bool resumed = false;
  getcontext(&from);
  if (!resumed) {
    resumed = true;
    __sanitizer_start_switch_fiber(&fake_stack, stack, bytes);
    setcontext(&to);
  }
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void wait(State state) {
  Thread& thread = threads[threadIdx.x];
  thread.state = state;
  switch_to(thread.context, scheduler, scheduler_stack, scheduler_stack_bytes);
}

void thread_main() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_bytes);
  while (true) {
    (*current_kernel)();
    wait(State::finished);
  }
}

void resume(unsigned number) {
  Thread& thread = threads[number];
  threadIdx.x = number;
  if (!thread.started) {
    thread.started = true;
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack.data(), 0, kStackBytes};
    makecontext(&thread.context, thread_main, 0);
  }
  switch_to(scheduler, thread.context, thread.stack.data(), kStackBytes);
}

// Completes the shuffle that a warp waits at, if any. No thread of the warp may be ready.
bool complete_shuffle(Thread* warp) {
  unsigned waiting = 0;
  for (int i = 0; i < kWarp; ++i) waiting |= warp[i].state == State::at_shuffle ? 1U << i : 0;
  uint64_t values[kWarp];
  for (int i = 0; i < kWarp; ++i) values[i] = warp[i].value;
  for (int i = 0; i < kWarp; ++i) {
    Thread& thread = warp[i];
    if (thread.state != State::at_shuffle) continue;
    if (thread.mask != waiting) fail("a shuffle's mask is not the set of lanes that reach it");
    if (thread.source >= 0 && thread.source < kWarp) {
      if ((waiting >> thread.source & 1U) == 0) fail("a shuffle reads a lane outside its mask");
      thread.value = values[thread.source];
    }
    thread.state = State::ready;
  }
  return waiting != 0;
}

std::vector<unsigned> shuffled(size_t count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  return order;
}

// Each warp runs as far as it can before the next starts, which exposes a missing barrier.
void run_block() {
  const auto count = [](State state) { return std::ranges::count(threads, state, &Thread::state); };
  while (count(State::finished) == 0 || count(State::at_barrier) > 0) {
    if (count(State::finished) > 0) fail("some threads left while others wait at a barrier");
    for (Thread& thread : threads) thread.state = State::ready;
    for (const unsigned warp : shuffled(threads.size() / kWarp)) {
      const auto lanes = shuffled(kWarp);
      do {
        for (const unsigned lane : lanes) {
          if (threads[warp * kWarp + lane].state == State::ready) resume(warp * kWarp + lane);
        }
      } while (complete_shuffle(&threads[warp * kWarp]));
    }
  }
}

}  // namespace

void seed(unsigned value) { generator.seed(value); }

void run_grid(dim3 grid, dim3 block, const std::function<void()>& kernel) {
  // Growing the vector would move the saved contexts.
  if (threads.empty()) threads.resize(block.x);
  if (threads.size() != block.x || block.x % kWarp != 0)
    fail("expected one block size of whole warps");
  current_kernel = &kernel;
  gridDim = grid;
  for (const unsigned number : shuffled(size_t{grid.x} * grid.y)) {
    blockIdx = dim3(number % grid.x, number / grid.x);
    for (Thread& thread : threads) thread.state = State::ready;
    run_block();
  }
}

uint64_t exchange(unsigned mask, uint64_t value, int source) {
  Thread& thread = threads[threadIdx.x];
  thread.mask = mask;
  thread.value = value;
  thread.source = source;
  wait(State::at_shuffle);
  return thread.value;
}

}  // namespace shim

void __syncthreads() {
  shim::wait(shim::State::at_barrier);
}  // NOLINT(bugprone-reserved-identifier)
