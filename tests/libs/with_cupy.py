"""CuPy's own calls of the libraries."""

import unittest

import cupy
import numpy as np
from device import assert_close, noise


class Products(unittest.TestCase):
    def test_matmul(self):
        for kind in "f2", "f4", "f8", "c8", "c16":
            for batch in (), (3,):
                with self.subTest(kind=kind, batch=batch):
                    a, b = noise(kind, *batch, 37, 29), noise(kind, *batch, 29, 11)
                    assert_close((cupy.array(a) @ cupy.array(b)).get(), a.astype("c16") @ b, kind, 10)

    def test_transposed_and_vector(self):
        a, x = noise("f4", 37, 29), noise("f4", 37)
        assert_close(cupy.dot(cupy.array(a).T, cupy.array(a)).get(), a.T @ a, "f4", 10)
        assert_close(cupy.dot(cupy.array(x), cupy.array(a)).get(), x @ a, "f4", 10)

    def test_batched_solve(self):
        a, b = noise("f8", 4, 6, 6) + 3 * np.eye(6), noise("f8", 4, 6, 2)
        assert_close(cupy.linalg.solve(cupy.array(a), cupy.array(b)).get(), np.linalg.solve(a, b), "f8", 100)


class Transforms(unittest.TestCase):
    def test_fft(self):
        x = noise("f4", 5, 12, 14)
        for name, options in ("fft", {"axis": 1}), ("ifft2", {}), ("rfft", {}), ("irfft", {"n": 26}):
            with self.subTest(name):
                given = np.fft.rfft(x, 26) if name == "irfft" else x
                assert_close(
                    getattr(cupy.fft, name)(cupy.array(given), **options).get(),
                    getattr(np.fft, name)(given, **options),
                    "f4",
                    10,
                )


if __name__ == "__main__":
    unittest.main()
