// Kernels of neural networks.
#include "bench.cuh"

#include <cuda_fp16.h>
#include <mma.h>

// Small whole numbers, so that sums are exact in any order.
HD int small(u32 i)
{
    return (int)(mix(i) % 7) - 3;
}

__global__ void fill_halves(half *values, u32 seed)
{
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = (float)small(seed + i);
}

// Four warps make a tile of 64 x 64. B is transposed.
__global__ void gemm_tensor_cores(const half *a, const half *b, float *c, int n)
{
    using namespace nvcuda::wmma;
    __shared__ alignas(32) half tiles[2][64][40];
    int warp = threadIdx.x / 32, row = warp / 2 * 32, column = warp % 2 * 32;
    fragment<accumulator, 16, 16, 16, float> sums[2][2];
    for (int i = 0; i < 4; i++)
        fill_fragment(sums[i / 2][i % 2], 0);
    for (int start = 0; start < n; start += 32) {
        for (int i = threadIdx.x; i < 256; i += 128) {
            int y = i / 4, x = i % 4 * 8;
            *(uint4 *)&tiles[0][y][x] = *(const uint4 *)&a[(blockIdx.y * 64 + y) * n + start + x];
            *(uint4 *)&tiles[1][y][x] = *(const uint4 *)&b[(blockIdx.x * 64 + y) * n + start + x];
        }
        __syncthreads();
        for (int k = 0; k < 32; k += 16) {
            fragment<matrix_a, 16, 16, 16, half, row_major> left[2];
            fragment<matrix_b, 16, 16, 16, half, col_major> right[2];
            for (int i = 0; i < 2; i++) {
                load_matrix_sync(left[i], &tiles[0][row + 16 * i][k], 40);
                load_matrix_sync(right[i], &tiles[1][column + 16 * i][k], 40);
            }
            for (int i = 0; i < 4; i++)
                mma_sync(sums[i / 2][i % 2], left[i / 2], right[i % 2], sums[i / 2][i % 2]);
        }
        __syncthreads();
    }
    for (int i = 0; i < 4; i++)
        store_matrix_sync(c + (blockIdx.y * 64 + row + i / 2 * 16) * n + blockIdx.x * 64 + column +
                              i % 2 * 16,
                          sums[i / 2][i % 2], n, mem_row_major);
}

LARGE_ROW(gemm_tensor_cores)
{
    u32 n = sized(4096, 64);
    Array<half> a(n * n), b(n * n);
    Array<float> c(n * n);
    fill_halves<<<n * n / 256, 256>>>(a, 0);
    fill_halves<<<n * n / 256, 256>>>(b, n * n);
    double time = milliseconds([&] { gemm_tensor_cores<<<dim3(n / 64, n / 64), 128>>>(a, b, c, n); });
    check(c, 512, 0, [&](u32 i) { return SUM(0, n, small(i / n * n + u) * small((n + i % n) * n + u)); });
    return time;
}

// One warp a row.
__global__ void gemv_f16(const half2 *matrix, const half2 *x, float *y, int pairs)
{
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    float sum = 0;
    for (int k = threadIdx.x % 32; k < pairs; k += 32) {
        float2 product = __half22float2(__hmul2(matrix[row * pairs + k], x[k]));
        sum += product.x + product.y;
    }
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0)
        y[row] = sum;
}

KERNEL_ROW(gemv_f16)
{
    u32 rows = sized(1 << 15, 64), n = sized(4096, 256);
    Array<half> matrix(rows * n), x(n);
    Array<float> y(rows);
    fill_halves<<<rows * n / 256, 256>>>(matrix, n);
    fill_halves<<<n / 256, 256>>>(x, 0);
    double time =
        milliseconds([&] { gemv_f16<<<rows / 4, 128>>>((half2 *)matrix.data, (half2 *)x.data, y, n / 2); });
    check(y, 256, 0, [&](u32 row) { return SUM(0, n, small(n + row * n + u) * small(u)); });
    return time;
}

// Weights of four bits, and inputs of eight.
__global__ void gemv_quantised(const u32 *matrix, const int *x, float *y, int words)
{
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, sum = 0;
    for (int k = threadIdx.x % 32; k < words; k += 32) {
        u32 weights = matrix[row * words + k];
        sum = __dp4a((int)(weights & 0x0f0f0f0f), x[2 * k], sum);
        sum = __dp4a((int)(weights >> 4 & 0x0f0f0f0f), x[2 * k + 1], sum);
    }
    float total = warp_sum(sum);
    if (threadIdx.x % 32 == 0)
        y[row] = total;
}

KERNEL_ROW(gemv_quantised)
{
    u32 rows = sized(1 << 16, 64), words = sized(1024, 64);
    Array<u32> matrix(rows * words), x(2 * words);
    Array<float> y(rows);
    fill(matrix, 2 * words);
    fill(x, 0);
    double time = milliseconds([&] { gemv_quantised<<<rows / 4, 128>>>(matrix, (int *)x.data, y, words); });
    check(y, 256, 0, [&](u32 row) {
        return SUM(0, 8 * words,
                   (int)(mix((2 + row) * words + u / 8) >> (u % 4 * 8 + u / 4 % 2 * 4) & 15) *
                       (signed char)(mix(u / 4) >> u % 4 * 8));
    });
    return time;
}

__device__ float block_sum(float value)
{
    __shared__ float sums[8];
    value = warp_sum(value);
    __syncthreads();
    if (threadIdx.x % 32 == 0)
        sums[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_sum(threadIdx.x % 32 < 8 ? sums[threadIdx.x % 32] : 0);
}

__global__ void layer_norm(const float *in, float *out, int n)
{
    in += (size_t)blockIdx.x * n;
    out += (size_t)blockIdx.x * n;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < n; i += 256) {
        sum += in[i];
        squares += in[i] * in[i];
    }
    float mean = block_sum(sum) / n, scale = rsqrtf(block_sum(squares) / n - mean * mean);
    for (int i = threadIdx.x; i < n; i += 256)
        out[i] = (in[i] - mean) * scale;
}

KERNEL_ROW(layer_norm)
{
    u32 rows = sized(1 << 14, 8), n = 4000;
    Array<float> in(rows * n), out(rows * n);
    fill(in, 0);
    double time = milliseconds([&] { layer_norm<<<rows, 256>>>(in, out, n); });
    check(out, 256, 1e-3, [&](u32 i) {
        double mean = SUM(i / n * n, n, (double)uniform(u)) / n;
        return (uniform(i) - mean) / sqrt(SUM(i / n * n, n, pow(uniform(u) - mean, 2)) / n);
    });
    return time;
}

// An embedding's gradient: rows are added where their tokens say.
__global__ void scatter_add(float *table, int rows)
{
    atomicAdd(&table[mix(blockIdx.x) % rows * 256 + threadIdx.x], 1.0f);
}

KERNEL_ROW(scatter_add)
{
    u32 tokens = sized(1 << 18, 256), rows = sized(1 << 12, 16);
    Array<float> table(rows * 256);
    std::vector<u32> uses(rows);
    for (u32 token = 0; token < tokens; token++)
        uses[mix(token) % rows]++;
    double time = milliseconds([&] {
        CUDA(cudaMemsetAsync(table, 0, table.count * sizeof(float)));
        scatter_add<<<tokens, 256>>>(table, rows);
    });
    check(table, 4096, 0, [&](u32 i) { return uses[i / 256]; });
    return time;
}
