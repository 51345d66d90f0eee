// The part of CUDA's dialect that CuPy's kernels use, in plain C++. It comes before each kernel.
#pragma once

#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "threads.hpp"

#define __constant__
#define __device__
#define __forceinline__ inline
#define __global__
#define __host__
#define __launch_bounds__(...)
#define __noinline__
// Blocks run one after another, so they can all use the same memory.
#define __shared__ static

#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

inline void __syncthreads() { wait_for_block(); }
inline void __syncwarp(unsigned = 0) { wait_for_warp(); }

// Each thread of a warp offers a value and takes that of one lane. With no such lane, it keeps its own.
template <class Value>
Value from_lane(Value own, int lane) {
    static Value offered[MOST_THREADS];
    offered[threadIdx.x] = own;
    wait_for_warp();
    unsigned first_of_warp = threadIdx.x - threadIdx.x % warpSize;
    Value taken = 0 <= lane && lane < warpSize ? offered[first_of_warp + lane] : own;
    wait_for_warp();
    return taken;
}

inline int own_lane() { return threadIdx.x % warpSize; }

#define __shfl_sync(mask, value, lane, ...) from_lane(value, lane)
#define __shfl_up_sync(mask, value, distance, ...) from_lane(value, own_lane() - int(distance))
#define __shfl_xor_sync(mask, value, bits, ...) from_lane(value, own_lane() ^ int(bits))

// No two threads ever run at once.
template <class Total, class Term>
Total atomicAdd(Total *total, Term term) {
    Total before = *total;
    *total += term;
    return before;
}

template <class A, class B>
using Number = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, std::common_type_t<A, B>>;

// As CUDA's do, these two pass over a NaN.
template <class A, class B>
Number<A, B> min(A a, B b) {
    return a < b || b != b ? a : b;
}

template <class A, class B>
Number<A, B> max(A a, B b) {
    return a > b || b != b ? a : b;
}

inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

#include <cupy/complex.cuh>
#include <cupy/carray.cuh>
#include <cupy/math_constants.h>

// A launch gives a kernel the address of each of its arguments.
template <class... Argument, size_t... place>
void call_at(void (*kernel)(Argument...), void **addresses, std::index_sequence<place...>) {
    kernel(*static_cast<Argument *>(addresses[place])...);
}

template <class... Argument>
void call_at(void (*kernel)(Argument...), void **addresses) {
    call_at(kernel, addresses, std::index_sequence_for<Argument...>{});
}
