// What a running kernel can ask of the scheduler.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

constexpr unsigned WARP_SIZE = 32;
constexpr unsigned MOST_THREADS = 1024;

extern "C" {
extern dim3 gridDim, blockDim, blockIdx, threadIdx;
extern unsigned thread_number;  // threadIdx, flattened
extern char shuffle_slots[MOST_THREADS][16];

void wait_for_block();
void wait_for_warp();
}
