"""NVIDIA's own cuRAND. Its generators on the device give what those on the host give."""

import os
import unittest
from ctypes import c_double, c_float

import numpy as np
from device import IS_CPU, Array, Library, assert_close, made

rand = Library(os.environ.get("CURAND", "libcurand.so.10"), "curand")
KINDS = 101, 121, 141, 142, 161, 201, 202, 203, 204
XORWOW, MRG32K3A, MTGP32, MT19937, PHILOX, SOBOL32, SCRAMBLED32, SOBOL64, SCRAMBLED64 = KINDS
# Each is the call's ending, the type, the roundings that may be lost, and arguments.
DRAWS = [
    ("", "u4", 0),
    ("Uniform", "f4", 1),
    ("Normal", "f4", 20, c_float(1), c_float(2)),
    ("UniformDouble", "f8", 1),
    ("NormalDouble", "f8", 20, c_double(1), c_double(2)),
    ("LogNormal", "f4", 40, c_float(0), c_float(0.5)),
    ("Poisson", "u4", 0, c_double(12.5)),
]
BITS, UNIFORM, NORMAL = DRAWS[:3]
PART, PARTS = map(int, os.environ.get("TELEWARP_TEST_ALL_GENERATORS", "0/1").split("/"))


class Generators(unittest.TestCase):
    def compare(self, kind, draws, count=20002):
        pair = made(rand.CreateGeneratorHost, kind), made(rand.CreateGenerator, kind)
        for generator in pair:
            self.addCleanup(rand.DestroyGenerator, generator)
            if kind < SOBOL32:
                rand.SetPseudoRandomGeneratorSeed(generator, 1234)
            else:
                rand.SetQuasiRandomGeneratorDimensions(generator, 2)
        for ending, element, loss, *arguments in draws:
            with self.subTest(kind=kind, draw=ending):
                here, there = np.zeros(count, element), Array(np.zeros(count, element))
                rand["Generate" + ending](pair[0], here, count, *arguments)
                rand["Generate" + ending](pair[1], there, count, *arguments)
                self.assertGreater(len(set(here)), 10)
                # There the host's inverse of the normal distribution is only as good as f32.
                if (kind, ending) == (MTGP32, "NormalDouble"):
                    assert_close(there.get(), here, "f4", 2)
                elif loss:
                    assert_close(there.get(), here, element, loss)
                else:
                    np.testing.assert_array_equal(there.raw(), here)

    def test_a_sample(self):
        for kind, draws in (XORWOW, [BITS]), (PHILOX, [NORMAL]), (MTGP32, [UNIFORM]), (SOBOL32, [BITS]):
            self.compare(kind, draws)

    @unittest.skipIf(IS_CPU and "TELEWARP_TEST_ALL_GENERATORS" not in os.environ, "a CPU takes minutes")
    def test_all(self):
        for kind in KINDS[PART::PARTS]:
            self.compare(kind, DRAWS if kind < SOBOL64 else [("LongLong", "u8", 0), *DRAWS[1:]])


if __name__ == "__main__":
    unittest.main()
