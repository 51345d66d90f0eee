// The calls of CUDA's runtime and driver that CuPy makes often, with the signatures of CuPy's Cython wrappers.
// Those end in one more int, which none of these needs.
#include <Python.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "threads.hpp"

bool launch(const Kernel *kernel, Triple grid, Triple block, void **addresses);

namespace {

constexpr size_t ALIGNMENT = 512;
constexpr int NAN_BYTE = 0xff;

enum Direction { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };

void *address(intptr_t number) { return reinterpret_cast<void *>(number); }

}  // namespace

extern "C" {

long launches, uploads, downloads;

// New memory is full of NaN, so that reading it before writing it shows.
intptr_t allocate(size_t bytes) {
    void *memory = aligned_alloc(ALIGNMENT, (bytes / ALIGNMENT + 1) * ALIGNMENT);
    if (!memory) {
        PyErr_NoMemory();
        return 0;
    }
    memset(memory, NAN_BYTE, bytes);
    return reinterpret_cast<intptr_t>(memory);
}

PyObject *release(intptr_t memory) {
    free(address(memory));
    Py_RETURN_NONE;
}

PyObject *copy(intptr_t target, intptr_t source, size_t bytes, int direction) {
    uploads += direction == HOST_TO_DEVICE;
    downloads += direction == DEVICE_TO_HOST;
    memmove(address(target), address(source), bytes);
    Py_RETURN_NONE;
}

PyObject *fill(intptr_t target, int byte, size_t bytes) {
    memset(address(target), byte, bytes);
    Py_RETURN_NONE;
}

PyObject *launch_kernel(intptr_t kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned /* shared memory */, intptr_t /* stream */,
                        intptr_t arguments) {
    launches++;
    Triple grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
    if (!launch(static_cast<Kernel *>(address(kernel)), grid, block, static_cast<void **>(address(arguments)))) {
        PyErr_SetString(PyExc_RuntimeError, "CUDA_ERROR_INVALID_VALUE: a launch with no threads, or too many");
        return nullptr;
    }
    Py_RETURN_NONE;
}

// A module holds one kernel, and its image is that kernel's address in decimal digits.
intptr_t load_module(PyObject *image) { return atol(PyBytes_AsString(image)); }
intptr_t kernel_of(intptr_t module) { return module; }

PyObject *nothing() { Py_RETURN_NONE; }
int zero() { return 0; }
}
