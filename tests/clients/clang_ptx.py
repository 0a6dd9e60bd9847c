"""PTX from clang. Unoptimised, it keeps every variable in local memory behind generic pointers."""

import ctypes
import subprocess
from pathlib import Path

import cupy
import numpy as np
import pytest
from numpy.testing import assert_array_equal

random = np.random.default_rng(1)


@pytest.fixture(scope="module", params=["-O0", "-O2", "-O2 -g"])
def module(request, tmp_path_factory):
    ptx = tmp_path_factory.mktemp("clang") / "kernels.ptx"
    options = "-S --cuda-device-only --cuda-gpu-arch=sm_80 -nocudainc -nocudalib -w"
    version = "-Xclang -target-feature -Xclang +ptx70"
    source = Path(__file__).with_name("clang_kernels.cu")
    subprocess.run(["clang-14", *f"{options} {version} {request.param}".split(), source, "-o", ptx], check=True)
    return cupy.RawModule(path=str(ptx))


def test_calls(module):
    kind = np.dtype([("small", "i1"), ("middle", "i2", 3), ("large", "f8")], align=True)
    y = cupy.zeros(40)
    module.get_function("calls")((1,), (40,), (np.array((-3, (100, 200, 300), 0.5), kind), y))
    t = np.arange(40)
    local = np.where(t & 1, np.array([0, 1, 1, 2, 3, 5, 8, 13])[t % 8], -(t % 8))
    assert_array_equal(y.get(), 1100 - 3 * (t % 3 == 0) + t / 2 + local + np.array([2, 3, 5, 7, 11])[t % 5])


def test_sums(module):
    x = random.integers(0, 1 << 20, 64, np.uint32)
    total, backwards = cupy.zeros(1, np.uint32), cupy.zeros(64, np.uint32)
    module.get_function("sums")((1,), (64,), (cupy.asarray(x), total, backwards))
    assert total.item() == x.sum()
    assert_array_equal(backwards.get(), x[::-1])


def rotated(value, by, bits):
    value %= 1 << bits
    return (value << by % bits | value >> -by % bits) % (1 << bits)


def test_integers(module):
    # No more threads than bits: clang 14 forgets to reduce the count of a 64-bit rotation.
    x = random.integers(1, 1 << 64, 64, np.uint64)
    y = cupy.zeros((64, 6), np.uint64)
    module.get_function("integers")((1,), (64,), (cupy.asarray(x), y))
    for t, (v, got) in enumerate(zip(x.tolist(), y.get().tolist())):
        assert got == [
            rotated(v, 13, 64) ^ rotated(v, -t, 64),
            (v * v + 8 * v >> 64) % (1 << 64),
            int.from_bytes(v.to_bytes(8, "little"), "big"),
            v.bit_count() + ((v & -v).bit_length() - 1) * 100,
            (int(ctypes.c_int8(v).value / 3) + v % 1000) % (1 << 64),
            rotated(v, t, 32),
        ]
