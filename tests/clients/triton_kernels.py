"""Triton's kernels, on CuPy's memory, so that PyTorch is not needed."""

import cupy
import numpy as np
import triton
import triton.language as tl
from numpy.testing import assert_allclose, assert_array_equal

random = np.random.default_rng(1)


class Tensor:
    """What Triton asks of an argument."""

    def __init__(self, values):
        self.array = cupy.asarray(values)
        self.dtype = values.dtype

    def data_ptr(self):
        return self.array.data.ptr


@triton.jit
def softmax(source, result, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(source + at, mask=column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(result + at, powers / tl.sum(powers, axis=0), mask=column < columns)


@triton.jit
def product(a, b, c, n, depth, TILE: tl.constexpr):
    inner = tl.arange(0, TILE)
    rows = (tl.program_id(0) * TILE + inner)[:, None]
    columns = (tl.program_id(1) * TILE + inner)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, depth, TILE):
        left = tl.load(a + rows * depth + k + inner[None, :])
        right = tl.load(b + (k + inner[:, None]) * n + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total)


@triton.jit
def scan_and_count(source, sums, counts, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    values = tl.load(source + at)
    tl.store(sums + at, tl.cumsum(values, axis=0))
    tl.atomic_add(counts + values, 1)


def test_softmax():
    x = random.standard_normal((7, 781), np.float32)
    y = Tensor(np.zeros_like(x))
    softmax[(7,)](Tensor(x), y, 781, BLOCK=1024)
    assert_allclose(y.array.get(), np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)


def test_product():
    # Small whole numbers are exact in f16 and in tf32, to which Triton cuts f32.
    for kind in np.float16, np.float32:
        a, b = (random.integers(-8, 8, shape).astype(kind) for shape in ((64, 128), (128, 96)))
        c = Tensor(np.zeros((64, 96), np.float32))
        product[(2, 3)](Tensor(a), Tensor(b), c, 96, 128, TILE=32)
        assert_array_equal(c.array.get(), a.astype(float) @ b.astype(float))


def test_scan_and_atomics():
    x = random.integers(0, 16, 512, np.int32)
    sums, counts = Tensor(np.zeros_like(x)), Tensor(np.zeros(16, np.int32))
    scan_and_count[(1,)](Tensor(x), sums, counts, BLOCK=512)
    assert_array_equal(sums.array.get(), np.cumsum(x))
    assert_array_equal(counts.array.get(), np.bincount(x))
