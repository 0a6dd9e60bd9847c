// Kernels whose addresses or control flow depend on their data.
#include "bench.cuh"

#include <algorithm>

// One warp a row, in compressed sparse row form.
__global__ void sparse_product(const u32 *starts, const u32 *columns, const float *values, const float *x,
                               float *y, int rows)
{
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows)
        return;
    float sum = 0;
    for (u32 k = starts[row] + lane; k < starts[row + 1]; k += 32)
        sum += values[k] * x[columns[k]];
    sum = warp_sum(sum);
    if (lane == 0)
        y[row] = sum;
}

KERNEL_ROW(sparse_product)
{
    u32 rows = sized(1 << 20, 1 << 9), entries = 0;
    std::vector<u32> first = tabulate(rows + 1, [&](u32 row) { return entries += row ? mix(row) % 128 : 0; });
    Array<u32> starts(first), columns(entries);
    Array<float> values(entries), x(rows), y(rows);
    fill(columns, 1, rows - 1);
    fill(values, entries);
    fill(x, 3);
    double time =
        milliseconds([&] { sparse_product<<<rows / 8, 256>>>(starts, columns, values, x, y, rows); });
    check(y, 1 << 14, 1e-4, [&](u32 row) {
        double sum = 0;
        for (u32 k = first[row]; k < first[row + 1]; k++)
            sum += (double)uniform(entries + k) * uniform(3 + mix(1 + k) % rows);
        return sum;
    });
    return time;
}

// Every fma is spelt out, so that the host's orbit is the device's.
HD u32 escape_time(float cx, float cy)
{
    float x = 0, y = 0;
    u32 steps = 0;
    for (; steps < 512 && fmaf(x, x, y * y) < 4; steps++) {
        float next = fmaf(x, x, fmaf(-y, y, cx));
        y = fmaf(2 * x, y, cy);
        x = next;
    }
    return steps;
}

__global__ void mandelbrot(u32 *image, int n, float step)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    image[y * n + x] = escape_time(x * step - 1.5f, y * step - 1);
}

KERNEL_ROW(mandelbrot)
{
    u32 n = sized(4096, 64);
    float step = 2.0f / n;
    Array<u32> image(n * n);
    double time = milliseconds([&] { mandelbrot<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(image, n, step); });
    check(image, 1 << 14, 0, [&](u32 i) { return escape_time(i % n * step - 1.5f, i / n * step - 1); });
    return time;
}

constexpr u32 SORT_TILE = 1024;

__global__ void bitonic_sort(const u32 *in, u32 *out)
{
    __shared__ u32 keys[SORT_TILE];
    u32 t = threadIdx.x, base = blockIdx.x * SORT_TILE;
    keys[t] = in[base + t];
    keys[t + SORT_TILE / 2] = in[base + t + SORT_TILE / 2];
    for (u32 size = 2; size <= SORT_TILE; size *= 2)
        for (u32 stride = size / 2; stride > 0; stride /= 2) {
            __syncthreads();
            u32 low = 2 * t - (t & (stride - 1)), a = keys[low], b = keys[low + stride];
            if ((a > b) == ((low & size) == 0)) {
                keys[low] = b;
                keys[low + stride] = a;
            }
        }
    __syncthreads();
    out[base + t] = keys[t];
    out[base + t + SORT_TILE / 2] = keys[t + SORT_TILE / 2];
}

KERNEL_ROW(bitonic_sort)
{
    u32 count = sized(1 << 24, 1 << 13);
    Array<u32> in(count), out(count);
    fill(in, 0);
    double time = milliseconds([&] { bitonic_sort<<<count / SORT_TILE, SORT_TILE / 2>>>(in, out); });
    check(out, 2000, 0, [](u32 i) {
        std::vector<u32> tile = tabulate(SORT_TILE, [&](u32 k) { return mix(i - i % SORT_TILE + k); });
        std::nth_element(tile.begin(), tile.begin() + i % SORT_TILE, tile.end());
        return tile[i % SORT_TILE];
    });
    return time;
}

struct Slot {
    u32 key, count;
};

// Counts keys in a table with linear probing. Key 0 marks an empty slot.
__global__ void count_keys(const u32 *keys, int count, Slot *table, u32 mask)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count)
        return;
    u32 key = keys[i] + 1;
    for (u32 slot = mix(key) & mask;; slot = (slot + 1) & mask) {
        u32 found = atomicCAS(&table[slot].key, 0, key);
        if (found == 0 || found == key) {
            atomicAdd(&table[slot].count, 1);
            return;
        }
    }
}

KERNEL_ROW(hash_table)
{
    u32 count = sized(1 << 24, 1 << 14), distinct = count / 16;
    Array<u32> keys(count);
    Array<Slot> table(2 * distinct);
    fill(keys, 0, distinct - 1);
    double time = milliseconds([&] {
        CUDA(cudaMemsetAsync(table, 0, table.count * sizeof(Slot)));
        count_keys<<<blocks_for(count, 256), 256>>>(keys, count, table, table.count - 1);
    });
    std::vector<u32> want(distinct), counts(distinct);
    for (u32 i = 0; i < count; i++)
        want[mix(i) & (distinct - 1)]++;
    for (Slot slot : table.read())
        if (slot.key)
            counts[(slot.key - 1) % distinct] = slot.count;
    EXPECT_EACH(counts, want[i]);
    return time;
}
