// Kernels over images and lattices: bytes, textures, shared memory and warps.
#include "bench.cuh"

#include <algorithm>

HD u32 is_alive(u32 n, u32 x, u32 y)
{
    u32 cell = y % n * n + x % n;
    return mix(cell / 4) >> cell % 4 * 8 & 1;
}

__global__ void game_of_life(const unsigned char *cells, unsigned char *next, u32 n)
{
    u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, around = 0;
    for (u32 i = 0; i < 9; i++)
        around += cells[((y + i / 3 - 1) & (n - 1)) * n + ((x + i % 3 - 1) & (n - 1))];
    next[y * n + x] = around == 3 || (around == 4 && cells[y * n + x]);
}

KERNEL_ROW(game_of_life)
{
    u32 n = sized(8192, 64);
    Array<u32> cells(n * n / 4);
    Array<unsigned char> next(n * n);
    fill(cells, 0, 0x01010101);
    double time = milliseconds(
        [&] { game_of_life<<<dim3(n / 32, n / 8), dim3(32, 8)>>>((unsigned char *)cells.data, next, n); });
    check(next, 1 << 14, 0, [&](u32 i) {
        u32 around = SUM(0, 9, is_alive(n, i + u % 3 - 1, i / n + u / 3 - 1));
        return around == 3 || (around == 4 && is_alive(n, i, i / n));
    });
    return time;
}

// Doubles an image's size.
__global__ void texture_zoom(cudaTextureObject_t image, float *out, u32 n)
{
    u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[y * n + x] = tex2D<float>(image, 0.5f * x + 0.5f, 0.5f * y + 0.5f);
}

KERNEL_ROW(texture_zoom)
{
    u32 n = sized(8192, 64), half = n / 2;
    Array<float> texels(half * half), out(n * n);
    fill(texels, 0);
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    CUDA(cudaMallocArray(&resource.res.array.array, &format, half, half));
    CUDA(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, texels, half * 4, half * 4, half,
                             cudaMemcpyDeviceToDevice));
    cudaTextureDesc sampling = {{cudaAddressModeClamp, cudaAddressModeClamp}, cudaFilterModeLinear};
    cudaTextureObject_t image;
    CUDA(cudaCreateTextureObject(&image, &resource, &sampling, nullptr));
    double time = milliseconds([&] { texture_zoom<<<dim3(n / 32, n / 8), dim3(32, 8)>>>(image, out, n); });
    auto nearest = [&](u32 at) { return at / 2 < half ? at / 2 : half - 1; };
    check(out, 1 << 14, 1e-6, [&](u32 i) {
        return SUM(0, 4, uniform(nearest(i / n + u / 2) * half + nearest(i % n + u % 2))) / 4;
    });
    CUDA(cudaDestroyTextureObject(image));
    CUDA(cudaFreeArray(resource.res.array.array));
    return time;
}

// A Walsh-Hadamard transform of each `n` words, in place in shared memory.
__global__ void hadamard(const u32 *in, u32 *out, u32 n)
{
    extern __shared__ u32 words[];
    for (u32 i = threadIdx.x; i < n; i += blockDim.x)
        words[i] = in[blockIdx.x * n + i];
    for (u32 span = n / 2; span; span /= 2) {
        __syncthreads();
        for (u32 pair = threadIdx.x; pair < n / 2; pair += blockDim.x) {
            u32 low = 2 * pair - (pair & (span - 1)), a = words[low], b = words[low + span];
            words[low] = a + b;
            words[low + span] = a - b;
        }
    }
    __syncthreads();
    for (u32 i = threadIdx.x; i < n; i += blockDim.x)
        out[blockIdx.x * n + i] = words[i];
}

static double time_hadamard(u32 n)
{
    Array<u32> in(sized(1 << 25, 1 << 14)), out(in.count);
    fill(in, 0);
    CUDA(cudaFuncSetAttribute(hadamard, cudaFuncAttributeMaxDynamicSharedMemorySize, 4 * n));
    double time = milliseconds([&] { hadamard<<<in.count / n, 512, 4 * n>>>(in, out, n); });
    check(out, 64, 0,
          [&](u32 i) { return SUM(0, n, mix(i / n * n + u) * (__builtin_parity(u & i) ? -1 : 1)); });
    return time;
}

KERNEL_ROW(hadamard_16KiB)
{
    return time_hadamard(1 << 12);
}

KERNEL_ROW(hadamard_64KiB)
{
    return time_hadamard(1 << 14);
}

// The cheapest path down through 32 rows. As many programs do, threads past the edge leave before the
// barriers.
__global__ void early_exit_paths(const u32 *costs, u32 *out, u32 n)
{
    __shared__ u32 best[2][256];
    u32 t = threadIdx.x, x = blockIdx.x * 256 + t, last = min(n - blockIdx.x * 256, 256U) - 1;
    if (x >= n)
        return;
    best[0][t] = 0;
    for (u32 y = 0; y < 32; y++) {
        __syncthreads();
        const u32 *above = best[y % 2];
        best[1 - y % 2][t] =
            costs[y * n + x] + min(above[t], min(above[t ? t - 1 : 0], above[min(t + 1, last)]));
    }
    out[x] = best[0][t];
}

KERNEL_ROW(early_exit_paths)
{
    u32 n = sized(2000000, 1000);
    Array<u32> costs(32 * n), out(n);
    fill(costs, 0, 255);
    double time = milliseconds([&] { early_exit_paths<<<blocks_for(n, 256), 256>>>(costs, out, n); });
    check(out, 64, 0, [&](u32 x) {
        u32 first = x / 256 * 256, count = std::min(n - first, 256U);
        std::vector<u32> best(count);
        for (u32 y = 0; y < 32; y++)
            best = tabulate(count, [&](u32 t) {
                return (mix(y * n + first + t) & 255) +
                       std::min({best[t], best[t ? t - 1 : 0], best[std::min(t + 1, count - 1)]});
            });
        return best[x - first];
    });
    return time;
}

// Keeps the odd words. Each warp reserves room for all of its own at once.
__global__ void warp_compaction(const u32 *in, u32 *kept, u32 *count)
{
    u32 word = in[blockIdx.x * blockDim.x + threadIdx.x], lane = threadIdx.x % 32, start = 0;
    u32 odd = __ballot_sync(ALL_LANES, word & 1);
    if (!lane)
        start = atomicAdd(&count[blockIdx.x / 64], __popc(odd));
    start = __shfl_sync(ALL_LANES, start, 0);
    if (word & 1)
        kept[blockIdx.x / 64 * 16384 + start + __popc(odd & ((1U << lane) - 1))] = word;
}

KERNEL_ROW(warp_compaction)
{
    Array<u32> in(sized(1 << 26, 1 << 14)), kept(in.count), counts(in.count / 16384);
    fill(in, 0);
    double time = milliseconds([&] {
        CUDA(cudaMemsetAsync(counts, 0, counts.count * sizeof(u32)));
        warp_compaction<<<in.count / 256, 256>>>(in, kept, counts);
    });
    check(counts, 16, 0, [&](u32 part) { return SUM(part * 16384, 16384, mix(u) & 1); });
    std::vector<u32> words = kept.read();
    EXPECT(SUM(0, 16384, words[u]) == SUM(0, 16384, mix(u) & 1 ? mix(u) : 0));
    return time;
}

// One step of a lattice gas in f64: nine neighbours stream in, and relax towards their mean.
__global__ void lattice_f64(const float *in, double *out, u32 n)
{
    u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    double flows[9], density = 0;
    for (u32 i = 0; i < 9; i++)
        density += flows[i] = in[(i * n + ((y + i / 3 - 1) & (n - 1))) * n + ((x + i % 3 - 1) & (n - 1))];
    for (u32 i = 0; i < 9; i++)
        out[(i * n + y) * n + x] = flows[i] + 0.6 * (density / 9 - flows[i]) / (1 + density);
}

KERNEL_ROW(lattice_f64)
{
    u32 n = sized(2048, 128);
    Array<float> in(9 * n * n);
    Array<double> out(9 * n * n);
    fill(in, 0);
    double time = milliseconds([&] { lattice_f64<<<dim3(n / 128, n), 128>>>(in, out, n); });
    check(out, 4096, 1e-12, [&](u32 at) {
        auto flow = [&](u32 i) {
            return (double)uniform((i * n + (at / n + i / 3 - 1) % n) * n + (at + i % 3 - 1) % n);
        };
        double density = SUM(0, 9, flow(u)), own = flow(at / n / n);
        return own + 0.6 * (density / 9 - own) / (1 + density);
    });
    return time;
}
