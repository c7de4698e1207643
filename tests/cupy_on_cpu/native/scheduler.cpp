// Runs a kernel's grid on one CPU thread. Each CUDA thread of a block is a fiber, which gives way at barriers.
#include "scheduler.h"

#include <stdlib.h>
#include <ucontext.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

dim3 gridDim, blockDim, blockIdx, threadIdx;
unsigned thread_number;
char shuffle_slots[MOST_THREADS][16];

namespace {

using Entry = void (*)(void**);
using Position = void* [5];  // what __builtin_setjmp saves

enum class State { ready, at_barrier, finished };

struct Fiber {
  Position position;
  dim3 index;
  State state;
};

// Not a power of two, or the tops of all stacks would compete for the same cache lines.
constexpr size_t STACK_BYTES = 32 * 1024 + 320;

Fiber fibers[MOST_THREADS];
Position scheduler;
Entry kernel;
void** kernel_arguments;

// swapcontext makes a system call each time, so it only starts the fibers. These two switch between them.
// noipa keeps g++ from assuming that registers survive the switch.
[[gnu::noipa]] void jump(Position to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void switch_to(Position to, Position from) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

void give_way(State state) {
  fibers[thread_number].state = state;
  switch_to(scheduler, fibers[thread_number].position);
}

// A fiber lives for ever, and runs the current kernel each time that it is resumed from here.
void fiber_main() {
  while (true) {
    give_way(State::finished);
    kernel(kernel_arguments);
  }
}

[[gnu::noipa]] void start_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK_BYTES);
  context.uc_stack.ss_size = STACK_BYTES;
  context.uc_link = nullptr;
  makecontext(&context, fiber_main, 0);
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

// Run the threads from `first` to `end` in turns, until each has finished or waits for the whole block.
void run_warp(unsigned first, unsigned end) {
  bool any_ready = true;
  while (any_ready) {
    any_ready = false;
    for (thread_number = first; thread_number < end; thread_number++) {
      Fiber& fiber = fibers[thread_number];
      if (fiber.state != State::ready) continue;
      threadIdx = fiber.index;
      switch_to(fiber.position, scheduler);
      any_ready |= fiber.state == State::ready;
    }
  }
}

// Let the threads at a barrier go on. Returns whether there were any.
bool lift_barrier(unsigned threads) {
  bool any = false;
  for (unsigned i = 0; i < threads; i++) {
    if (fibers[i].state == State::at_barrier) {
      fibers[i].state = State::ready;
      any = true;
    }
  }
  return any;
}

void run_block(unsigned threads) {
  for (unsigned i = 0; i < threads; i++) fibers[i].state = State::ready;
  do {
    for (unsigned first = 0; first < threads; first += WARP_SIZE) {
      run_warp(first, first + WARP_SIZE < threads ? first + WARP_SIZE : threads);
    }
  } while (lift_barrier(threads));
}

dim3 unflatten(unsigned number, dim3 sizes) {
  return {number % sizes.x, number / sizes.x % sizes.y, number / (sizes.x * sizes.y)};
}

void run_grid() {
  static unsigned started = 0;
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  for (; started < threads; started++) {
    thread_number = started;
    start_fiber();
  }
  for (unsigned i = 0; i < threads; i++) fibers[i].index = unflatten(i, blockDim);
  for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z; block++) {
    blockIdx = unflatten(block, gridDim);
    run_block(threads);
  }
}

}  // namespace

void wait_for_block() { give_way(State::at_barrier); }

// The warp's other threads each have a turn before this one's next.
void wait_for_warp() { give_way(State::ready); }

extern "C" void run_kernel(Entry entry, void** arguments, const dim3* grid, const dim3* block) {
  kernel = entry;
  kernel_arguments = arguments;
  gridDim = *grid;
  blockDim = *block;
#ifdef __SSE__
  // CuPy compiles with -ftz=true, under which subnormal numbers count as zero.
  const unsigned flush_to_zero = 0x8000, subnormals_are_zero = 0x0040;
  const unsigned callers_mode = _mm_getcsr();
  _mm_setcsr(callers_mode | flush_to_zero | subnormals_are_zero);
  run_grid();
  _mm_setcsr(callers_mode);
#else
  run_grid();
#endif
}
