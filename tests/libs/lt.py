"""cuBLASLt against NumPy."""

import itertools
import unittest
from ctypes import byref, c_int, c_size_t

import numpy as np
from device import BFLOAT, Array, Library, Matrix, assert_close, made, noise, only_ours, vector
from operands import COMPUTE_TYPES, DATA_TYPES, INVALID_VALUE, N, T, forced, handle, operand, scalar, with_op

lt = Library("libcublasLt.so.13", "cublasLt")


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


class Lt(unittest.TestCase):
    m, n, k = 136, 24, 40

    def described(self, name, *arguments, attributes=()):
        descriptor = made(lt[name + "Create"], *arguments)
        self.addCleanup(lt[name + "Destroy"], descriptor)
        for which, value in dict(attributes).items():
            value = (
                np.array(value.address) if isinstance(value, Array) else np.array(value, getattr(value, "dtype", "i4"))
            )
            lt[name + "SetAttribute"](descriptor, which, value, value.nbytes)
        return descriptor

    def layout(self, matrix, kind, by_rows=False):
        rows, columns = matrix.shape[-2:][:: -1 if by_rows else 1]
        batch = {5: matrix.shape[0], 6: np.int64(matrix.stride)} if len(matrix.shape) == 3 else {}
        return self.described(
            "MatrixLayout", DATA_TYPES[kind], rows, columns, matrix.leading, attributes={1: by_rows} | batch
        )

    def matmul(self, kind, attributes=(), ops=(T, N), batch=(), by_rows=False, using=handle, beta=0.5):
        """Gives D, and what it would be with no epilogue. A matrix by rows is its transpose by columns."""
        turn, scalars = T if by_rows else N, "f8" if kind == "f8" else "f4"
        a, self.left = operand(kind, ops[0] ^ turn, *batch, self.m, self.k, pad=8)
        b, self.right = operand(kind, ops[1] ^ turn, *batch, self.k, self.n, pad=8)
        (c, old), (d, _) = (operand(kind, turn, *batch, self.m, self.n, pad=8) for _ in range(2))
        wish = self.described(
            "MatmulDesc",
            COMPUTE_TYPES[scalars],
            DATA_TYPES[scalars],
            attributes={3: ops[0], 4: ops[1]} | dict(attributes),
        )
        layouts = [self.layout(matrix, kind, by_rows) for matrix in (a, b, c, d)]
        room, found, count = Array(np.zeros(1 << 20, "i4")), np.zeros(12, "u8"), c_int()
        preference = self.described("MatmulPreference", attributes={1: np.int64(4 << 20), 5: 16, 6: 16, 7: 16, 8: 16})
        lt.MatmulAlgoGetHeuristic(using, wish, *layouts, preference, 1, found, byref(count))
        self.assertEqual(count.value, 1)
        lt.Matmul(
            using,
            wish,
            scalar(scalars, 1),
            a,
            layouts[0],
            b,
            layouts[1],
            scalar(scalars, beta),
            c,
            layouts[2],
            d,
            layouts[3],
            found,
            room,
            4 << 20,
            None,
        )
        assert_close(c.get(), c.given, kind, 0)
        return with_op(turn, d.get()), self.left @ self.right + beta * old

    def test_layouts(self):
        own = made(lt.Create)
        for kind, batch, by_rows in itertools.product(["f4", "f2", "f8"], [(), (3,)], [False, True]):
            with self.subTest(kind=kind, batch=batch, by_rows=by_rows):
                assert_close(*self.matmul(kind, batch=batch, by_rows=by_rows, using=own), kind, 8)
        lt.Destroy(own)

    def test_bias_and_activation(self):
        for kind, (epilogue, function) in itertools.product(
            ["f4", BFLOAT], {4: lambda x: x, 6: lambda x: x.clip(0), 36: gelu}.items()
        ):
            with self.subTest(kind=kind, epilogue=epilogue):
                bias = vector(noise(kind, self.m))
                d, plain = self.matmul(kind, {7: epilogue, 8: bias})
                assert_close(d, function(plain + bias.given[:, None]), kind, 40 if kind == "f4" else 1)

    def check_gelu(self, kind, **options):
        bias, before = vector(noise(kind, self.m)), Matrix(noise(kind, self.m, self.n), pad=8)
        attributes = {8: bias, 11: before, 12: np.int64(before.leading)}
        d, plain = self.matmul(kind, {7: 164} | attributes, **options)
        x, loss = before.get(), 40 if kind == "f4" else 2
        assert_close([x, d], [plain + bias.given[:, None], gelu(x)], kind, loss)
        return attributes, x, loss

    def test_gelu_and_its_gradient(self):
        for kind in "f4", BFLOAT:
            attributes, x, loss = self.check_gelu(kind)
            d, plain = self.matmul(kind, attributes | {7: 208}, ops=(N, N), beta=0)
            # NVIDIA's takes an approximate tanh.
            assert_close(d, plain * (gelu(x + 1e-6) - gelu(x - 1e-6)) / 2e-6, kind, 400 if kind == "f4" else loss)
            assert_close(attributes[8].get(), d.sum(1), kind, loss)

    @only_ours
    def test_an_epilogue_in_a_tile_that_is_turned(self):
        with forced("s128x16:1") as using:
            self.check_gelu("f4", by_rows=True, using=using)

    def test_relu_and_its_gradient(self):
        mask = Array(noise("i1", self.n, 32))
        attributes = {11: mask, 12: np.int64(256)}
        d, plain = self.matmul("f4", {7: 130} | attributes)
        assert_close(d, plain.clip(0), "f4", 8)
        gradient, plain = self.matmul("f4", {7: 136} | attributes, ops=(N, N), beta=0)
        assert_close(gradient, plain * (d > 0), "f4", 8)

    def test_gradients_of_a_bias(self):
        for epilogue, length in (256, self.m), (512, self.n):
            sums = vector(noise("f4", length))
            assert_close(*self.matmul("f4", {7: epilogue, 8: sums}, ops=(N, T)), "f4", 8)
            assert_close(sums.get(), self.left.sum(1) if epilogue == 256 else self.right.sum(0), "f4", 8)

    def test_transform(self):
        a, b, c = Matrix(noise("f4", 9, 5)), Matrix(noise("f4", 5, 9)), Matrix(noise("f4", 9, 5))
        wish = self.described("MatrixTransformDesc", 0, attributes={2: T})
        lt.MatrixTransform(
            handle,
            wish,
            scalar("f4", 2),
            a,
            self.layout(a, "f4"),
            scalar("f4", 3),
            b,
            self.layout(b, "f4"),
            c,
            self.layout(c, "f4", by_rows=True),
            None,
        )
        assert_close(c.get(), 2 * a.given + 3 * b.given.T, "f4", 2)

    def test_attributes(self):
        layout, rows, size = self.described("MatrixLayout", 0, 5, 6, 7), np.zeros(1, "u8"), c_size_t()
        lt.MatrixLayoutGetAttribute(layout, 2, None, 0, byref(size))
        lt.MatrixLayoutGetAttribute(layout, 2, rows, size, None)
        lt.MatrixLayoutSetAttribute(layout, 2, rows, 2, gives=INVALID_VALUE)
        self.assertEqual((size.value, rows), (8, 5))


if __name__ == "__main__":
    unittest.main()
