"""CuPy's array operations, which NVRTC compiles as they are used."""

import cupy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

random = np.random.default_rng(1)


def same(function, *arrays, tolerance=0):
    got = function(cupy, *map(cupy.asarray, arrays))
    assert_allclose(got.get(), function(np, *arrays), rtol=tolerance, strict=True)


def test_elementwise():
    x = random.random((30, 50))
    same(lambda xp, x: xp.sin(x.T) * x[:, 0], x, tolerance=1e-14)
    same(lambda xp, x: x * x, x.astype(np.float16))
    same(lambda xp, x: x // 7, random.integers(-1000, 1000, 999))


def test_reductions():
    x = random.integers(-1000, 1000, (40, 70), np.int32)
    same(lambda xp, x: x.sum(axis=0), x)
    same(lambda xp, x: x.max(), x)
    same(lambda xp, x: x.cumsum(), x)


def test_prebuilt_scans():
    """CuPy's own CUB is PTX for capability 12.0, and CuPy takes no notice if it fails to launch."""
    assert cupy._core.get_routine_accelerators()
    x = random.integers(-1000, 1000, 30_001)
    same(lambda xp, x: x.cumsum(), x)
    # Neither end of the result is aligned for a bulk copy.
    same(lambda xp, x: xp.cumsum(x[1:-1], out=x[1:-1]).base, x)
    same(lambda xp, x: x.cumprod(), np.sign(x + 0.5).astype(np.float32))


def test_indexing():
    x = random.random(500, np.float32)
    same(lambda xp, x, at: x[at], x, random.integers(-500, 500, 200))
    same(lambda xp, x, chosen: x[chosen], x, x > 0.5)


def test_sorting():
    same(lambda xp, x: xp.sort(x), random.standard_normal(3000, np.float32))


@pytest.mark.parametrize("backend", ["nvrtc", "nvcc"])
def test_raw_kernel(backend):
    reverse = cupy.RawKernel(
        """extern "C" __global__ void reverse(int *x)
        {
            extern __shared__ int copy[];
            x += blockIdx.x * blockDim.x;
            copy[threadIdx.x] = x[threadIdx.x];
            __syncthreads();
            x[threadIdx.x] = copy[blockDim.x - 1 - threadIdx.x];
        }""",
        "reverse",
        backend=backend,
    )
    x = np.arange(300, dtype=np.int32).reshape(3, 100)
    y = cupy.asarray(x)
    reverse((3,), (100,), (y,), shared_mem=400)
    assert_array_equal(y.get(), x[:, ::-1])
