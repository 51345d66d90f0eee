// The threads of a block, as coroutines on one core. Each runs until it ends or comes to a barrier.
#include <setjmp.h>
#include <ucontext.h>

#include "threads.hpp"

Triple threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned STACK_BYTES = 33 * 1024;  // with a power of two, all stacks would share their cache lines

struct Barrier {
    unsigned living, waiting, openings;
};

struct Thread {
    jmp_buf resume;
    bool exists, is_done;
    char stack[STACK_BYTES];
};

Thread threads[MOST_THREADS];
Barrier block_barrier, warp_barriers[MOST_THREADS / warpSize];
jmp_buf scheduler;
unsigned running;
const Kernel *kernel;
void **arguments;

// swapcontext would do for these two, but makes a system call, and a reduction switches ten thousand times.
void yield() {
    if (!_setjmp(threads[running].resume)) _longjmp(scheduler, 1);
}

void run_kernels() {
    while (true) {
        kernel->run(arguments);
        threads[running].is_done = true;
        block_barrier.living--;
        warp_barriers[running / warpSize].living--;
        yield();
    }
}

void give_turn(Thread &thread) {
    if (_setjmp(scheduler)) return;
    if (thread.exists) _longjmp(thread.resume, 1);
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_sp = thread.stack;
    start.uc_stack.ss_size = STACK_BYTES;
    makecontext(&start, run_kernels, 0);
    thread.exists = true;
    setcontext(&start);
}

void wait_at(Barrier &barrier) {
    unsigned opening = barrier.openings;
    barrier.waiting++;
    while (barrier.openings == opening && barrier.waiting < barrier.living) yield();
    if (barrier.openings == opening) {
        barrier.waiting = 0;
        barrier.openings++;
    }
}

Triple place(unsigned number, Triple shape) {
    return {number % shape.x, number / shape.x % shape.y, number / shape.x / shape.y};
}

unsigned volume(Triple shape) { return shape.x * shape.y * shape.z; }

void run_block() {
    unsigned count = volume(blockDim);
    block_barrier.living = count;
    for (unsigned number = 0; number < count; number++) {
        threads[number].is_done = false;
        warp_barriers[number / warpSize].living++;
    }
    while (block_barrier.living) {
        for (running = 0; running < count; running++) {
            if (threads[running].is_done) continue;
            threadIdx = place(running, blockDim);
            give_turn(threads[running]);
        }
    }
}

}  // namespace

void wait_for_block() { wait_at(block_barrier); }
void wait_for_warp() { wait_at(warp_barriers[running / warpSize]); }

// It returns whether CUDA would accept such a grid.
bool launch(const Kernel *launched, Triple grid, Triple block, void **addresses) {
    if (!volume(grid) || !volume(block) || volume(block) > MOST_THREADS) return false;
    if (launched->is_plain_loop) {
        threadIdx = blockIdx = {0, 0, 0};
        blockDim = gridDim = {1, 1, 1};
        launched->run(addresses);
        return true;
    }
    kernel = launched;
    arguments = addresses;
    gridDim = grid;
    blockDim = block;
    for (unsigned number = 0; number < volume(grid); number++) {
        blockIdx = place(number, grid);
        run_block();
    }
    return true;
}
