"""Kernels that treat a whole stack of small matrices in one launch.

CuPy has no batched QR: it calls cuSOLVER once for each matrix. Here a block of threads takes one matrix. Only one
thread writes each number, so the rounding is the same in every run.
"""

from typing import Any

import numpy as np

MOST_COLUMNS = 1024
"""`absorb` gives each column a thread, and CUDA allows no more in a block."""
_THREADS = 128
"""`substitute` has so many, as a small front has about so many columns."""

_ABSORB = """
constexpr int STRIP = 16;  // A thread has the registers for so many rows of its column.
constexpr double LEAST_SQUARE = 1e-290;  // A smaller sum of squares has lost digits to underflow.

struct Reflection {  // I - factor * v * v^T, where v is a one above the tail.
    double tail[STRIP], factor;
};

// Return the new diagonal, and set the reflection that clears the entries below it.
__device__ inline double reflection_of(double diagonal, const double (&entries)[STRIP], Reflection& reflection) {
    double below = 0;
    for (int row = 0; row < STRIP; row++) below += entries[row] * entries[row];
    reflection.factor = 0;
    if (below < LEAST_SQUARE) return diagonal;
    const double norm = -copysign(sqrt(diagonal * diagonal + below), diagonal);
    const double scale = 1 / (diagonal - norm);
    for (int row = 0; row < STRIP; row++) reflection.tail[row] = scale * entries[row];
    reflection.factor = 1 - diagonal / norm;
    return norm;
}

// Reflect a column in place, and return its new entry in the pivot's row.
__device__ inline double reflected(double head, double (&entries)[STRIP], const Reflection& reflection) {
    if (reflection.factor == 0) return head;
    double share = head;
    for (int row = 0; row < STRIP; row++) share += reflection.tail[row] * entries[row];
    share *= reflection.factor;
    for (int row = 0; row < STRIP; row++) entries[row] -= share * reflection.tail[row];
    return head - share;
}

extern "C" __global__ void __launch_bounds__(MOST_COLUMNS) absorb(
    double* lowers, const double* vectors, long long size, long long count
) {
    __shared__ Reflection reflections[2];  // One is written while slower threads still read the other.
    const int column = threadIdx.x;
    double* in_triangle = lowers + (blockIdx.x * size + column) * size;
    const double* in_rows = vectors + (blockIdx.x * size + column) * count;
    for (long long first = 0; first < count; first += STRIP) {
        double entries[STRIP];
        for (int row = 0; row < STRIP; row++) entries[row] = first + row < count ? in_rows[first + row] : 0;
        for (int pivot = 0; pivot < size; pivot++) {
            Reflection& reflection = reflections[pivot % 2];
            const double head = column >= pivot ? in_triangle[pivot] : 0;
            if (column == pivot) in_triangle[pivot] = reflection_of(head, entries, reflection);
            __syncthreads();
            if (column > pivot) in_triangle[pivot] = reflected(head, entries, reflection);
        }
        __syncthreads();
    }
}
""".replace("MOST_COLUMNS", str(MOST_COLUMNS))

_SUBSTITUTE = """
extern "C" __global__ void substitute(
    const double* lowers, double* rights, double* solutions, long long size, long long count, long long is_forward
) {
    const double* lower = lowers + blockIdx.x * size * size;
    double* right = rights + blockIdx.x * size * count;
    double* solution = solutions + blockIdx.x * size * count;
    for (long long step = 0; step < size; step++) {
        const long long pivot = is_forward ? step : size - 1 - step;
        for (long long entry = threadIdx.x; entry < (size - step) * count; entry += blockDim.x) {
            const long long column = entry % count, row = is_forward ? pivot + entry / count : entry / count;
            const double known = right[pivot * count + column] / lower[pivot * size + pivot];
            if (row == pivot) solution[row * count + column] = known;
            else right[row * count + column] -= known * lower[is_forward ? row * size + pivot : pivot * size + row];
        }
        __syncthreads();
    }
}
"""


class Kernels:
    """CuPy compiles each at its first use."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._absorb = cupy.RawKernel(_ABSORB, "absorb")
        self._substitute = cupy.RawKernel(_SUBSTITUTE, "substitute")

    def absorb(self, lowers: Any, vectors: Any) -> None:
        matrices, size, count = vectors.shape
        arguments = (lowers, self._cupy.ascontiguousarray(vectors), np.int64(size), np.int64(count))
        self._absorb((matrices,), (size,), arguments)

    def substitute(self, lowers: Any, right: Any, is_forward: bool) -> Any:
        solution = self._cupy.empty(right.shape)
        sizes = map(np.int64, (*right.shape[1:], is_forward))
        self._substitute((len(right),), (_THREADS,), (lowers, right.copy(order="C"), solution, *sizes))
        return solution
