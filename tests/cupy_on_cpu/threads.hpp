// What kernels and the runtime share: the place of the running CUDA thread, and its barriers.
#pragma once

struct Triple {
    unsigned x, y, z;
};

constexpr int warpSize = 32;
constexpr unsigned MOST_THREADS = 1024;

extern "C" {
extern Triple threadIdx, blockIdx, blockDim, gridDim;
void wait_for_block();
void wait_for_warp();
}

struct Kernel {
    void (*run)(void **arguments);
    // Whether it is a loop that strides over the grid, and has no barrier. One thread can then do all its work.
    bool is_plain_loop;
};
