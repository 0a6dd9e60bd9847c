"""numba-cuda's kernels, which come through NVVM and nvJitLink."""

import cmath
import math

import numpy as np
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal

random = np.random.default_rng(1)


def test_shared_memory_and_atomics():
    @cuda.jit
    def histogram(values, counts, largest):
        own = cuda.shared.array(64, np.int32)
        own[cuda.threadIdx.x] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
            cuda.atomic.add(own, int(values[i] * 64), 1)
            cuda.atomic.max(largest, 0, values[i])
        cuda.syncthreads()
        cuda.atomic.add(counts, cuda.threadIdx.x, own[cuda.threadIdx.x])

    x, counts, largest = random.random(5000), np.zeros(64, np.int64), np.zeros(1)
    histogram[3, 64](x, counts, largest)
    assert_array_equal(counts, np.bincount((x * 64).astype(int)))
    assert largest[0] == x.max()


def test_maths_and_strides():
    @cuda.jit
    def kernel(x, y):
        row, column = cuda.grid(2)
        if row < x.shape[0] and column < x.shape[1]:
            y[row, column] = cmath.exp(1j * x[row, column]) + math.sqrt(x[row, column]) + (row - 9) // 4

    x = random.random((30, 20)) * 100
    y = cuda.device_array((20, 30), np.complex128)
    kernel[(2, 2), (16, 16)](cuda.to_device(x.T), y)
    rows = np.arange(20)[:, None]
    assert_allclose(y.copy_to_host(), np.exp(1j * x.T) + np.sqrt(x.T) + (rows - 9) // 4, rtol=1e-13)


def test_linking_with_cuda_c():
    source = cuda.CUSource('extern "C" __device__ int triple(int *y, int x) { *y = 3 * x; return 0; }')
    triple = cuda.declare_device("triple", "int32(int32)", link=source)

    def kernel(x):
        x[cuda.laneid] = triple(cuda.shfl_xor_sync(0xFFFFFFFF, x[cuda.laneid], 1))

    for lto in False, True:
        x = np.arange(32, dtype=np.int32)
        cuda.jit(lto=lto)(kernel)[1, 32](x)
        assert_array_equal(x, 3 * (np.arange(32) ^ 1))


def test_exception_in_debug_build():
    debug = cuda.jit(debug=True, opt=False)
    # A function with two callers is linked twice.
    inner = debug(lambda x: x // 2)
    outer = debug(lambda x: inner(x) * 2)

    @debug
    def kernel(x):
        x[0] = inner(x[0] + 20) // outer(x[0])

    x = np.array([4])
    kernel[1, 1](x)
    assert x[0] == 3
    with np.testing.assert_raises(ZeroDivisionError):
        kernel[1, 1](np.array([0]))


def test_grid_barrier():
    @cuda.jit("(int32[:, ::1],)")
    def kernel(x):
        column, grid = cuda.grid(1), cuda.cg.this_grid()
        for row in range(1, x.shape[0]):
            x[row, column] = x[row - 1, x.shape[1] - 1 - column] + 1
            grid.sync()

    blocks = next(iter(kernel.overloads.values())).max_cooperative_grid_blocks(40)
    x = np.zeros((20, blocks * 40), np.int32)
    kernel[blocks, 40](x)
    assert_array_equal(x, np.broadcast_to(np.arange(20)[:, None], x.shape))
