"""Scalars and matrices for the tests of cuBLAS and cuBLASLt."""

import contextlib
import os
from unittest import mock

import numpy as np
from device import (
    BFLOAT,
    Library,
    Matrix,
    made,
    noise,
)

blas = Library("libcublas.so.13", "cublas")
handle = made(blas.Create_v2)
N, T, C = range(3)
LOWER, UPPER = LEFT, RIGHT = range(2)
INVALID_VALUE, NOT_SUPPORTED = 7, 15
KINDS = {"S": "f4", "D": "f8", "C": "c8", "Z": "c16"}
DATA_TYPES = {"f4": 0, "f8": 1, "f2": 2, "i1": 3, "c8": 4, "c16": 5, "i4": 10, BFLOAT: 14}
# The compute type for each type of scalar.
COMPUTE_TYPES = {"f2": 64, "f4": 68, "c8": 68, "f8": 70, "c16": 70, "i4": 72}


def real(kind):
    return np.zeros(0, kind).real.dtype


def scalar(kind, value=0.75 - 0.5j):
    kind = np.dtype(kind)
    return np.array(value if kind.kind == "c" else 3 if kind.kind == "i" and value.imag else value.real, kind)


def with_op(op, values):
    return values if op == N else np.swapaxes(values, -1, -2).conj() if op == C else np.swapaxes(values, -1, -2)


def operand(kind, op, *shape, **layout):
    """Gives a stored matrix, and op of it, which has the shape."""
    stored = Matrix(noise(kind, *(shape if op == N else (*shape[:-2], shape[-1], shape[-2]))), **layout)
    return stored, with_op(op, stored.given)


@contextlib.contextmanager
def forced(tile):
    with mock.patch.dict(os.environ, TELEWARP_BLAS_TILE=tile):
        using = made(blas.Create_v2)
    yield using
    blas.Destroy_v2(using)


def side_of(fill, values, offset=0):
    return np.tril(values, -offset) if fill == LOWER else np.triu(values, offset)


def only_side(fill, values, offset=0):
    """What a routine must not read is not a number."""
    return np.where(side_of(fill, np.ones(values.shape, bool), offset), values, values.dtype.type(np.nan))


def mirrored(fill, values, op):
    diagonal = np.diag(np.diag(values).real if op == C else np.diag(values))
    return side_of(fill, values, 1) + with_op(op, side_of(fill, values, 1)) + diagonal


def triangle(kind, fill, unit, *shape):
    """Gives a stored, well-conditioned triangle and the matrix that it stands for."""
    size = shape[-1]
    values = (noise(kind, *shape, size) / size + 2 * np.eye(size)).astype(kind)
    return Matrix(only_side(fill, values, unit)), side_of(fill, values, unit) + unit * np.eye(size)


def banded(values, below, above):
    rows, columns = np.indices(values.shape)
    inside = (rows - columns <= below) & (columns - rows <= above)
    stored = np.full((below + above + 1, values.shape[1]), np.nan, values.dtype)
    stored[(above + rows - columns)[inside], columns[inside]] = values[inside]
    return Matrix(stored), values * inside
