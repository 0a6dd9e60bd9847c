// Matrices of small integers, whose products are exact in every type and in any order.
#pragma once

#include "check.cuh"

enum Operand {
    A,
    B,
    C
};

HD inline int element(Operand matrix, u32 row, u32 column)
{
    return (int)(mix(matrix << 16 | row << 8 | column) % 9) - 4;
}

// An element of A * B + C.
inline int product(u32 row, u32 column, u32 depth)
{
    return element(C, row, column) + SUM(0, depth, element(A, row, u) * element(B, u, column));
}
