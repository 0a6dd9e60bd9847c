// Warp matrix fragments in each type and shape, with two warps that each make one tile of the result.
#include "matrices.cuh"

#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda;

constexpr u32 STRIDE = 64, DEPTH = 32;

// A is stored by rows and B by columns.
template <class Stored, class In, class Out, int M, int N, int K>
__global__ void multiply(const Stored *a, const Stored *b, Out *c)
{
    wmma::fragment<wmma::matrix_a, M, N, K, In, wmma::row_major> a_part;
    wmma::fragment<wmma::matrix_b, M, N, K, In, wmma::col_major> b_part;
    wmma::fragment<wmma::accumulator, M, N, K, Out> sum;
    u32 row = threadIdx.x / 32 * M;
    wmma::load_matrix_sync(sum, c + row * STRIDE, STRIDE, wmma::mem_row_major);
    for (u32 k = 0; k < DEPTH; k += K) {
        wmma::load_matrix_sync(a_part, a + row * STRIDE + k, STRIDE);
        wmma::load_matrix_sync(b_part, b + k, STRIDE);
        wmma::mma_sync(sum, a_part, b_part, sum);
    }
    for (int i = 0; i < sum.num_elements; i++)
        sum.x[i] += sum.x[i];
    wmma::store_matrix_sync(c + row * STRIDE, sum, STRIDE, wmma::mem_row_major);
}

template <class Stored, class In, class Out, int M, int N, int K> void check()
{
    Array<Stored> a(
        tabulate(STRIDE * STRIDE, [](u32 i) { return Stored(element(A, i / STRIDE, i % STRIDE)); }));
    Array<Stored> b(
        tabulate(STRIDE * STRIDE, [](u32 i) { return Stored(element(B, i % STRIDE, i / STRIDE)); }));
    Array<Out> c(tabulate(2 * M * STRIDE, [](u32 i) { return Out(element(C, i / STRIDE, i % STRIDE)); }));
    multiply<Stored, In, Out, M, N, K><<<1, 64>>>(a, b, c);
    std::vector<Out> got = c.read();
    EXPECT_EACH(tabulate(got.size(), [&](u32 k) { return (float)got[k]; }),
                i % STRIDE < N ? 2 * product(i / STRIDE, i % STRIDE, DEPTH)
                               : element(C, i / STRIDE, i % STRIDE));
}

// Enough products in a row that Telewarp rolls them up again. Each step multiplies the same tiles from a copy
// of its own, which has been scaled by its number.
constexpr u32 STEPS = 272;

__global__ void unrolled(const double *a, const double *b, double *c)
{
    wmma::fragment<wmma::matrix_a, 8, 8, 4, double, wmma::row_major> a_part;
    wmma::fragment<wmma::matrix_b, 8, 8, 4, double, wmma::col_major> b_part;
    wmma::fragment<wmma::accumulator, 8, 8, 4, double> sum;
    wmma::load_matrix_sync(sum, c, 8, wmma::mem_row_major);
    wmma::load_matrix_sync(b_part, b, 4);
#pragma unroll
    for (u32 step = 0; step < STEPS; step++) {
        wmma::load_matrix_sync(a_part, a + step * 32, 4);
        wmma::mma_sync(sum, a_part, b_part, sum);
    }
    wmma::store_matrix_sync(c, sum, 8, wmma::mem_row_major);
}

void check_unrolled()
{
    Array<double> a(
        tabulate(STEPS * 32, [](u32 i) { return double(i / 32) * element(A, i / 4 % 8, i % 4); }));
    Array<double> b(tabulate(32, [](u32 i) { return double(element(B, i % 4, i / 4)); })), c(64);
    unrolled<<<1, 32>>>(a, b, c);
    EXPECT_EACH(c.read(),
                int(STEPS * (STEPS - 1) / 2) * (product(i / 8, i % 8, 4) - element(C, i / 8, i % 8)));
}

int main()
{
    check<half, half, float, 16, 16, 16>();
    check<half, half, half, 32, 8, 16>();
    check<nv_bfloat16, nv_bfloat16, float, 8, 32, 16>();
    check<signed char, signed char, int, 16, 16, 16>();
    check<float, wmma::precision::tf32, float, 16, 16, 8>();
    check<double, double, double, 8, 8, 4>();
    check_unrolled();
    return finish();
}
