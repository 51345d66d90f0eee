"""Kernels that treat a whole stack of small matrices in one launch.

CuPy has no batched QR: it calls cuSOLVER once for each matrix. Here a block of threads takes one matrix. Only one
thread writes each number, so the rounding is the same in every run.
"""

from typing import Any

import numpy as np

_THREADS = 128
"""A small front has about so many columns."""

_ABSORB = """
extern "C" __global__ void absorb(double* lowers, double* all_rows, long long size, long long count) {
    double* lower = lowers + blockIdx.x * size * size;
    double* rows = all_rows + blockIdx.x * count * size;
    for (long long pivot = 0; pivot < size; pivot++) {
        // Householder's reflection in (diagonal - norm, this column of the rows) clears that column.
        const double diagonal = lower[pivot * size + pivot];
        double below = 0;
        for (long long row = 0; row < count; row++) below += rows[row * size + pivot] * rows[row * size + pivot];
        const double norm = -copysign(sqrt(diagonal * diagonal + below), diagonal), head = diagonal - norm;
        for (long long column = pivot + 1 + threadIdx.x; below != 0 && column < size; column += blockDim.x) {
            double product = head * lower[column * size + pivot];
            for (long long row = 0; row < count; row++) product += rows[row * size + pivot] * rows[row * size + column];
            const double share = product / norm / head;
            lower[column * size + pivot] += share * head;
            for (long long row = 0; row < count; row++) rows[row * size + column] += share * rows[row * size + pivot];
        }
        __syncthreads();
        if (threadIdx.x == 0 && below != 0) lower[pivot * size + pivot] = norm;
    }
}
"""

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
        """Neighbouring threads read neighbouring numbers if the rows lie one after another."""
        rows = vectors.transpose(0, 2, 1).copy(order="C")
        matrices, count, size = rows.shape
        self._absorb((matrices,), (_THREADS,), (lowers, rows, np.int64(size), np.int64(count)))

    def substitute(self, lowers: Any, right: Any, is_forward: bool) -> Any:
        solution = self._cupy.empty(right.shape)
        sizes = map(np.int64, (*right.shape[1:], is_forward))
        self._substitute((len(right),), (_THREADS,), (lowers, right.copy(order="C"), solution, *sizes))
        return solution
