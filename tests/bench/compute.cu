// Kernels that are bound by arithmetic or by shared memory.
#include "bench.cuh"

__global__ void gemm_tiled(const float *a, const float *b, float *c, int n)
{
    __shared__ float a_tile[32][32], b_tile[32][32];
    int row = blockIdx.y * 32 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
    float sum = 0;
    for (int base = 0; base < n; base += 32) {
        a_tile[threadIdx.y][threadIdx.x] = a[row * n + base + threadIdx.x];
        b_tile[threadIdx.y][threadIdx.x] = b[(base + threadIdx.y) * n + column];
        __syncthreads();
        for (int k = 0; k < 32; k++)
            sum += a_tile[threadIdx.y][k] * b_tile[k][threadIdx.x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

// A block makes 128 x 128 elements, and a thread 8 x 8 of them in registers.
__global__ void __launch_bounds__(256) gemm_blocked(const float *a, const float *b, float *c, int n)
{
    __shared__ __align__(16) float a_tile[8][128], b_tile[8][128];
    int t = threadIdx.x, row = t / 16 * 8, column = t % 16 * 8;
    a += (blockIdx.y * 128 + t / 2) * n + t % 2 * 4;
    b += t / 32 * n + blockIdx.x * 128 + t % 32 * 4;
    c += (blockIdx.y * 128 + row) * n + blockIdx.x * 128 + column;
    float sums[8][8] = {};
    for (int base = 0; base < n; base += 8) {
        float4 part = *(const float4 *)&a[base];
        a_tile[t % 2 * 4 + 0][t / 2] = part.x;
        a_tile[t % 2 * 4 + 1][t / 2] = part.y;
        a_tile[t % 2 * 4 + 2][t / 2] = part.z;
        a_tile[t % 2 * 4 + 3][t / 2] = part.w;
        *(float4 *)&b_tile[t / 32][t % 32 * 4] = *(const float4 *)&b[base * n];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; k++)
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++)
                    sums[i][j] += a_tile[k][row + i] * b_tile[k][column + j];
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j += 4)
            *(float4 *)&c[i * n + j] =
                make_float4(sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]);
}

static double gemm(void (*kernel)(const float *, const float *, float *, int), u32 n, u32 tile, dim3 block)
{
    Array<float> a(n * n), b(n * n), c(n * n);
    fill(a, 0);
    fill(b, n * n);
    double time = milliseconds([&] { kernel<<<dim3(n / tile, n / tile), block>>>(a, b, c, n); });
    check(c, 2000, n * 2e-6, [&](u32 i) {
        double sum = 0;
        for (u32 k = 0; k < n; k++)
            sum += (double)uniform(i - i % n + k) * uniform(n * n + k * n + i % n);
        return sum;
    });
    return time;
}

KERNEL_ROW(gemm_tiled)
{
    return gemm(gemm_tiled, sized(2048, 128), 32, dim3(32, 32));
}

KERNEL_ROW(gemm_blocked)
{
    return gemm(gemm_blocked, sized(4096, 256), 128, 256);
}

constexpr float SOFTENING = 0.01f;

__global__ void nbody(const float4 *bodies, float *accelerations, int count)
{
    __shared__ float4 tile[256];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 own = bodies[i];
    float3 sum = {};
    for (int base = 0; base < count; base += 256) {
        tile[threadIdx.x] = bodies[base + threadIdx.x];
        __syncthreads();
#pragma unroll 16
        for (int j = 0; j < 256; j++) {
            float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + SOFTENING);
            float pull = tile[j].w * inverse * inverse * inverse;
            sum.x += dx * pull, sum.y += dy * pull, sum.z += dz * pull;
        }
        __syncthreads();
    }
    ((float3 *)accelerations)[i] = sum;
}

KERNEL_ROW(nbody)
{
    u32 count = sized(1 << 16, 1024);
    Array<float> bodies(4 * count), accelerations(3 * count);
    fill(bodies, 0);
    double time =
        milliseconds([&] { nbody<<<count / 256, 256>>>((const float4 *)bodies.data, accelerations, count); });
    check(accelerations, 100, count * 1e-4, [&](u32 i) {
        double sum = 0;
        for (u32 j = 0; j < count; j++) {
            double d[3], square = SOFTENING;
            for (u32 axis = 0; axis < 3; axis++) {
                d[axis] = uniform(4 * j + axis) - uniform(i / 3 * 4 + axis);
                square += d[axis] * d[axis];
            }
            sum += d[i % 3] * uniform(4 * j + 3) / (square * sqrt(square));
        }
        return sum;
    });
    return time;
}

template <class T> HD T normal_distribution(T d)
{
    T k = 1 / (1 + (T)0.2316419 * fabs(d));
    T series = (T)0.31938153 +
               k * ((T)-0.356563782 + k * ((T)1.781477937 + k * ((T)-1.821255978 + k * (T)1.330274429)));
    T tail = (T)0.3989422804 * exp((T)-0.5 * d * d) * k * series;
    return d > 0 ? 1 - tail : tail;
}

template <class T> HD T call_price(T spot, T strike, T years, T rate, T volatility)
{
    T spread = volatility * sqrt(years);
    T d = (log(spot / strike) + (rate + (T)0.5 * volatility * volatility) * years) / spread;
    return spot * normal_distribution(d) - strike * exp(-rate * years) * normal_distribution(d - spread);
}

__global__ void black_scholes(const float *spots, const float *strikes, const float *years, float *prices,
                              float rate, float volatility, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        prices[i] =
            call_price(5 + 25 * spots[i], 1 + 99 * strikes[i], 0.25f + 10 * years[i], rate, volatility);
}

KERNEL_ROW(black_scholes)
{
    u32 count = sized(1 << 25, 1 << 14);
    Array<float> spots(count), strikes(count), years(count), prices(count);
    fill(spots, 0);
    fill(strikes, count);
    fill(years, 2 * count);
    double time = milliseconds([&] {
        black_scholes<<<blocks_for(count, 256), 256>>>(spots, strikes, years, prices, 0.02f, 0.3f, count);
    });
    check(prices, 1 << 16, 1e-4, [&](u32 i) {
        return call_price<double>(5 + 25.0 * uniform(i), 1 + 99.0 * uniform(count + i),
                                  0.25 + 10.0 * uniform(2 * count + i), 0.02, 0.3);
    });
    return time;
}

// Solves Kepler's equation by Newton's method.
HD double eccentric_anomaly(double mean, double eccentricity)
{
    double angle = mean;
    for (int step = 0; step < 8; step++)
        angle -= (angle - eccentricity * sin(angle) - mean) / (1 - eccentricity * cos(angle));
    return angle;
}

__global__ void kepler(const float2 *orbits, double *angles, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        angles[i] = eccentric_anomaly(6.0 * orbits[i].x, 0.7 * orbits[i].y);
}

KERNEL_ROW(kepler_f64)
{
    u32 count = sized(1 << 24, 1 << 12);
    Array<float> orbits(2 * count);
    Array<double> angles(count);
    fill(orbits, 0);
    double time = milliseconds(
        [&] { kepler<<<blocks_for(count, 256), 256>>>((const float2 *)orbits.data, angles, count); });
    check(angles, 1 << 14, 1e-13,
          [](u32 i) { return eccentric_anomaly(6.0 * uniform(2 * i), 0.7 * uniform(2 * i + 1)); });
    return time;
}

HD u32 rotate_left(u32 x, int bits)
{
    return x << bits | x >> (32 - bits);
}

// The first word of the SHA-1 digest of a four-byte message.
HD u32 sha1(u32 message)
{
    u32 w[16] = {message, 0x80000000}, a = 0x67452301, b = 0xefcdab89, c = 0x98badcfe, d = 0x10325476,
        e = 0xc3d2e1f0;
    w[15] = 32;
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
    for (int i = 0; i < 80; i++) {
        if (i >= 16)
            w[i % 16] = rotate_left(w[(i - 3) % 16] ^ w[(i - 8) % 16] ^ w[(i - 14) % 16] ^ w[i % 16], 1);
        u32 f = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                         : (b ^ c ^ d) + 0xca62c1d6;
        u32 next = rotate_left(a, 5) + f + e + w[i % 16];
        e = d, d = c, c = rotate_left(b, 30), b = a, a = next;
    }
    return a + 0x67452301;
}

__global__ void hash(const u32 *messages, u32 *digests, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        digests[i] = sha1(messages[i]);
}

KERNEL_ROW(sha1)
{
    u32 count = sized(1 << 25, 1 << 14);
    Array<u32> messages(count), digests(count);
    fill(messages, 0);
    double time = milliseconds([&] { hash<<<blocks_for(count, 256), 256>>>(messages, digests, count); });
    EXPECT(sha1(0x61626364) == 0x81fe8bfe); // "abcd"
    check(digests, 1 << 16, 0, [](u32 i) { return sha1(mix(i)); });
    return time;
}

constexpr int RADIUS = 3, SPAN = 2 * RADIUS + 1;
__constant__ float weights[SPAN * SPAN];

HD int clamped(int x, int n)
{
    return min(max(x, 0), n - 1);
}

__global__ void blur(const unsigned char *in, unsigned char *out, int n)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int dy = 0; dy < SPAN; dy++)
        for (int dx = 0; dx < SPAN; dx++)
            sum +=
                weights[dy * SPAN + dx] * in[clamped(y + dy - RADIUS, n) * n + clamped(x + dx - RADIUS, n)];
    out[y * n + x] = (unsigned char)(sum + 0.5f);
}

KERNEL_ROW(convolution)
{
    int n = sized(8192, 128);
    std::vector<float> filter = tabulate(SPAN * SPAN, [](u32 i) { return uniform(i) / (SPAN * SPAN); });
    Array<u32> in(n * n / 4);
    Array<unsigned char> out(n * n);
    fill(in, 0);
    CUDA(cudaMemcpyToSymbol(weights, filter.data(), sizeof weights));
    double time = milliseconds(
        [&] { blur<<<dim3(n / 32, n / 8), dim3(32, 8)>>>((const unsigned char *)in.data, out, n); });
    check(out, 1 << 14, 0.501, [&](int i) {
        double sum = 0;
        for (int k = 0; k < SPAN * SPAN; k++) {
            u32 at = clamped(i / n + k / SPAN - RADIUS, n) * n + clamped(i % n + k % SPAN - RADIUS, n);
            sum += filter[k] * (mix(at / 4) >> at % 4 * 8 & 255);
        }
        return sum;
    });
    return time;
}
