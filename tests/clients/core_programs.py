"""cuda.core, with each kind of code that NVRTC and nvJitLink make."""

import cupy
import numpy as np
import pytest
from cuda.core import Device, LaunchConfig, Linker, LinkerOptions, Program, ProgramOptions, launch

SQUARE = "__device__ int square(int x) { return x * x; }"
KERNEL = """
__device__ int square(int x);
__constant__ int offsets[] = {10, 20, 30};
extern "C" __global__ void fill(int *y) { y[threadIdx.x] = square(threadIdx.x) + offsets[threadIdx.x % 3]; }
"""


def compiled(source, kind, **options):
    return Program(source, "c++", ProgramOptions(arch=f"sm_{Device().arch}", **options)).compile(kind)


def check(code):
    device = Device()
    device.set_current()
    stream = device.create_stream()
    y = cupy.empty(50, np.int32)
    launch(stream, LaunchConfig(grid=1, block=50), code.get_kernel("fill"), y.data.ptr)
    stream.sync()
    assert y.get().tolist() == [i * i + 10 + i % 3 * 10 for i in range(50)]


@pytest.mark.parametrize("options", [{}, {"lineinfo": True}, {"debug": True}], ids=str)
@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_compiled(kind, options):
    check(compiled(KERNEL + SQUARE, kind, **options))


@pytest.mark.parametrize("kind", ["ptx", "cubin", "ltoir"])
def test_linked(kind):
    lto = {"link_time_optimization": True} if kind == "ltoir" else {}
    parts = [compiled(source, kind, relocatable_device_code=True, **lto) for source in (KERNEL, SQUARE)]
    check(Linker(*parts, options=LinkerOptions(arch=f"sm_{Device().arch}", **lto)).link("cubin"))
