"""cuda.core, with each kind of code that NVRTC and nvJitLink make."""

import cupy
import numpy as np
import pytest
from cuda.core import Device, LaunchConfig, Linker, LinkerOptions, ObjectCode, Program, ProgramOptions, launch

SQUARE = "__device__ int square(int x) { return x * x; }"
KERNEL = """
__device__ int square(int x);
__constant__ int offsets[] = {10, 20, 30};
extern "C" __global__ void fill(int *y) { y[threadIdx.x] = square(threadIdx.x) + offsets[threadIdx.x % 3]; }
"""


def compiled(source, kind, **options):
    return Program(source, "c++", ProgramOptions(arch=f"sm_{Device().arch}", **options)).compile(kind)


def run(kernel, threads, *arrays):
    device = Device()
    device.set_current()
    stream = device.create_stream()
    device.sync()
    launch(stream, LaunchConfig(grid=1, block=threads), kernel, *(array.data.ptr for array in arrays))
    stream.sync()


def check(code):
    y = cupy.empty(50, np.int32)
    run(code.get_kernel("fill"), 50, y)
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


def test_later_instructions_that_cub_uses():
    source = """extern "C" __global__ void extremes(const unsigned *x, unsigned *y)
    {
        unsigned t = threadIdx.x, a = x[t], b = x[64 + t];
        asm volatile("griddepcontrol.wait;");
        asm("min.s16x2 %0, %1, %2;" : "=r"(y[t]) : "r"(a), "r"(b));
        asm("max.s16x2 %0, %1, %2;" : "=r"(y[64 + t]) : "r"(a), "r"(b));
        asm("min.u16x2 %0, %1, %2;" : "=r"(y[128 + t]) : "r"(a), "r"(b));
        asm("max.u16x2 %0, %1, %2;" : "=r"(y[192 + t]) : "r"(a), "r"(b));
        asm volatile("griddepcontrol.launch_dependents;");
    }"""
    code = Program(source, "c++", ProgramOptions(arch="sm_120")).compile("ptx")
    x = np.random.default_rng(1).choice(np.array([-32768, -2, -1, 0, 1, 2, 32767], np.int16), (2, 128))
    on_device, y = cupy.asarray(x), cupy.empty((4, 128), np.int16)
    run(code.get_kernel("extremes"), 64, on_device, y)
    expected = [extreme(x.view(kind), axis=0) for kind in (np.int16, np.uint16) for extreme in (np.min, np.max)]
    assert y.get().tolist() == [row.view(np.int16).tolist() for row in expected]


def test_vectors_of_32_bytes():
    ptx = """.version 8.8
    .target sm_100
    .address_size 64
    .entry reverse(.param .u64 p)
    {
        .reg .b32 r<8>;
        .reg .b64 x, d<4>;
        ld.param.u64 x, [p];
        ld.global.v8.b32 {r0, r1, r2, r3, r4, r5, r6, r7}, [x];
        ld.global.v4.b64 {d0, d1, d2, d3}, [x + 32];
        st.global.v8.b32 [x], {r7, r6, r5, r4, r3, r2, r1, r0};
        st.global.v4.b64 [x + 32], {d3, d2, d1, d0};
    }"""
    x = cupy.asarray(np.arange(16, dtype=np.int32))
    run(ObjectCode.from_ptx(ptx.encode()).get_kernel("reverse"), 1, x)
    assert x.get().tolist() == [7, 6, 5, 4, 3, 2, 1, 0, 14, 15, 12, 13, 10, 11, 8, 9]
