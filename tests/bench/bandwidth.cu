// Kernels that are bound by memory, and read it in order.
#include "bench.cuh"

__global__ void triad(float *a, const float *b, const float *c, float scale, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        a[i] = b[i] + scale * c[i];
}

KERNEL_ROW(triad)
{
    u32 count = sized(1 << 26, 1 << 16);
    Array<float> a(count), b(count), c(count);
    fill(b, 1);
    fill(c, 2);
    double time = milliseconds([&] { triad<<<blocks_for(count, 256), 256>>>(a, b, c, 3, count); });
    check(a, 1 << 16, 1e-6, [](u32 i) { return uniform(i + 1) + 3.0 * uniform(i + 2); });
    return time;
}

__global__ void reduce(const float *values, float *sums, int count)
{
    __shared__ float partial[256];
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        sum += values[i];
    partial[threadIdx.x] = sum;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0)
        sums[blockIdx.x] = partial[0];
}

KERNEL_ROW(reduction)
{
    u32 count = sized(1 << 27, 1 << 16), blocks = sized(4096, 16);
    Array<float> values(count), sums(blocks), total(1);
    fill(values, 0);
    double time = milliseconds([&] {
        reduce<<<blocks, 256>>>(values, sums, count);
        reduce<<<1, 256>>>(sums, total, blocks);
    });
    double want = 0;
    for (u32 i = 0; i < count; i++)
        want += uniform(i);
    check(total, 1, want * 1e-6, [&](u32) { return want; });
    return time;
}

constexpr u32 SCAN_TILE = 1024;

// Inclusive sums within each tile, four elements a thread.
__global__ void scan_tiles(const uint4 *in, uint4 *out, u32 *totals)
{
    __shared__ u32 warp_totals[SCAN_TILE / 128];
    u32 i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    uint4 v = in[i];
    v.y += v.x, v.z += v.y, v.w += v.z;
    u32 sum = v.w;
    for (int distance = 1; distance < 32; distance *= 2) {
        u32 before = __shfl_up_sync(ALL_LANES, sum, distance);
        if (lane >= distance)
            sum += before;
    }
    if (lane == 31)
        warp_totals[warp] = sum;
    __syncthreads();
    for (u32 w = 0; w < warp; w++)
        sum += warp_totals[w];
    u32 base = sum - v.w;
    out[i] = make_uint4(base + v.x, base + v.y, base + v.z, sum);
    if (threadIdx.x == blockDim.x - 1)
        totals[blockIdx.x] = sum;
}

__global__ void add_earlier_tiles(uint4 *values, const u32 *totals)
{
    u32 base = blockIdx.x ? totals[blockIdx.x - 1] : 0, i = blockIdx.x * blockDim.x + threadIdx.x;
    uint4 v = values[i];
    values[i] = make_uint4(v.x + base, v.y + base, v.z + base, v.w + base);
}

// The arrays are padded to whole tiles. `scratch` holds the totals of every level.
static void scan(const u32 *in, u32 *out, u32 count, u32 *scratch)
{
    u32 tiles = blocks_for(count, SCAN_TILE);
    scan_tiles<<<tiles, SCAN_TILE / 4>>>((const uint4 *)in, (uint4 *)out, scratch);
    if (tiles > 1) {
        scan(scratch, scratch, tiles, scratch + blocks_for(tiles, SCAN_TILE) * SCAN_TILE);
        add_earlier_tiles<<<tiles, SCAN_TILE / 4>>>((uint4 *)out, scratch);
    }
}

KERNEL_ROW(scan)
{
    u32 count = sized(1 << 26, 1 << 15), sum = 0;
    Array<u32> in(count), out(count), scratch(count / SCAN_TILE + 3 * SCAN_TILE);
    fill(in, 0);
    double time = milliseconds([&] { scan(in, out, count, scratch); });
    EXPECT_EACH(out.read(), sum += mix(i));
    return time;
}

__global__ void histogram(const uchar4 *pixels, u32 *bins, int count)
{
    __shared__ u32 own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        uchar4 pixel = pixels[i];
        atomicAdd(&own[pixel.x], 1);
        atomicAdd(&own[pixel.y], 1);
        atomicAdd(&own[pixel.z], 1);
        atomicAdd(&own[pixel.w], 1);
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

KERNEL_ROW(histogram)
{
    u32 count = sized(1 << 26, 1 << 15), want[256] = {};
    Array<u32> pixels(count), bins(256);
    fill(pixels, 0);
    double time = milliseconds([&] {
        CUDA(cudaMemsetAsync(bins, 0, sizeof want));
        histogram<<<sized(2048, 8), 256>>>((const uchar4 *)pixels.data, bins, count);
    });
    for (u32 i = 0; i < count; i++)
        for (u32 word = mix(i), k = 0; k < 4; k++)
            want[word >> 8 * k & 255]++;
    EXPECT_EACH(bins.read(), want[i]);
    return time;
}

__global__ void stencil(const float *__restrict__ in, float *__restrict__ out, int n)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * n + y) * n + x;
    if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1)
        return;
    out[i] =
        0.4f * in[i] + 0.1f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n]);
}

KERNEL_ROW(stencil)
{
    u32 n = sized(384, 32);
    Array<float> in(n * n * n), out(n * n * n);
    fill(in, 0);
    double time = milliseconds([&] { stencil<<<dim3(n / 32, n / 4, n / 2), dim3(32, 4, 2)>>>(in, out, n); });
    check(out, 1 << 16, 1e-6, [&](u32 i) {
        double sum = 0.4 * uniform(i);
        for (u32 step : {1U, n, n * n}) {
            if (i / step % n == 0 || i / step % n == n - 1)
                return 0.0;
            sum += 0.1 * uniform(i - step) + 0.1 * uniform(i + step);
        }
        return sum;
    });
    return time;
}

__global__ void transpose(const float *in, float *out, int n)
{
    __shared__ float tile[32][33];
    for (int row = 0; row < 32; row += 8)
        tile[threadIdx.y + row][threadIdx.x] =
            in[(blockIdx.y * 32 + threadIdx.y + row) * n + blockIdx.x * 32 + threadIdx.x];
    __syncthreads();
    for (int row = 0; row < 32; row += 8)
        out[(blockIdx.x * 32 + threadIdx.y + row) * n + blockIdx.y * 32 + threadIdx.x] =
            tile[threadIdx.x][threadIdx.y + row];
}

KERNEL_ROW(transpose)
{
    u32 n = sized(8192, 256);
    Array<float> in(n * n), out(n * n);
    fill(in, 0);
    double time = milliseconds([&] { transpose<<<dim3(n / 32, n / 32), dim3(32, 8)>>>(in, out, n); });
    check(out, 1 << 16, 0, [&](u32 i) { return uniform(i % n * n + i / n); });
    return time;
}

// One block a row.
__global__ void softmax(const float *in, float *out, int columns)
{
    __shared__ float maxima[8], sums[8];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    in += (size_t)blockIdx.x * columns, out += (size_t)blockIdx.x * columns;
    float greatest = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        greatest = fmaxf(greatest, in[i]);
    for (int distance = 16; distance > 0; distance /= 2)
        greatest = fmaxf(greatest, __shfl_xor_sync(ALL_LANES, greatest, distance));
    if (lane == 0)
        maxima[warp] = greatest;
    __syncthreads();
    for (int w = 0; w < 8; w++)
        greatest = fmaxf(greatest, maxima[w]);
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        sum += expf(in[i] - greatest);
    sum = warp_sum(sum);
    if (lane == 0)
        sums[warp] = sum;
    __syncthreads();
    float scale = 1 / warp_sum(lane < 8 ? sums[lane] : 0);
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        out[i] = expf(in[i] - greatest) * scale;
}

KERNEL_ROW(softmax)
{
    u32 rows = sized(16384, 16), columns = sized(4096, 1000);
    Array<float> in(rows * columns), out(rows * columns);
    fill(in, 0);
    double time = milliseconds([&] { softmax<<<rows, 256>>>(in, out, columns); });
    check(out, 1000, 1e-5 / columns, [&](u32 i) {
        double sum = 0;
        for (u32 k = 0; k < columns; k++)
            sum += exp((double)uniform(i - i % columns + k));
        return exp((double)uniform(i)) / sum;
    });
    return time;
}
