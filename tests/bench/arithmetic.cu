// Kernels in which each thread works alone, mostly in registers. The host runs the same function to check it.
#include "bench.cuh"

template <class T, T (*work)(u32)> __global__ void each_thread(T *results)
{
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    results[i] = work(i);
}

template <class T, T (*work)(u32)> static double time_each(u32 threads, double tolerance)
{
    Array<T> results(sized(threads, 1 << 9));
    double time = milliseconds([&] { each_thread<T, work><<<results.count / 256, 256>>>(results); });
    check(results, 512, tolerance, work);
    return time;
}

#define THREAD_ROW(name, type, threads, tolerance)        \
    KERNEL_ROW(name)                                      \
    {                                                     \
        return time_each<type, name>(threads, tolerance); \
    }

HD u32 greatest_divisors(u32 i)
{
    u32 sum = 0;
    for (u32 round = 0; round < 16; round++) {
        u32 a = mix(i + round), b = mix(~i - round) | 1;
        while (b) {
            u32 rest = a % b;
            a = b;
            b = rest;
        }
        sum += a;
    }
    return sum;
}
THREAD_ROW(greatest_divisors, u32, 1 << 22, 0)

HD u32 modular_power_u64(u32 i)
{
    u64 modulus = mix(i) | 1U << 31, base = mix(i + 1), result = 1;
    for (u64 exponent = mix64(i); exponent; exponent >>= 1) {
        if (exponent & 1)
            result = result * base % modulus;
        base = base * base % modulus;
    }
    return result;
}
THREAD_ROW(modular_power_u64, u32, 1 << 22, 0)

// Counts points in a circle, from a generator of 32-bit products.
HD u32 monte_carlo(u32 i)
{
    u32 inside = 0;
    for (u32 sample = 0; sample < 64; sample++) {
        u32 x = sample, y = i;
        for (u32 round = 0, key = 1; round < 10; round++, key += 0x9e3779b9) {
            u64 product = (u64)x * 0xd256d193;
            x = (u32)(product >> 32) ^ key ^ y;
            y = (u32)product;
        }
        inside += (u64)(x >> 1) * (x >> 1) + (u64)(y >> 1) * (y >> 1) < (u64)1 << 62;
    }
    return inside;
}
THREAD_ROW(monte_carlo, u32, 1 << 22, 0)

HD float trigonometry(u32 i)
{
    float sum = 0, angle = 10 * uniform(i);
    for (int k = 1; k <= 32; k++)
        sum += sinf(k * angle) * cosf(angle + k) / k;
    return sum + atan2f(sum, angle + 1);
}
THREAD_ROW(trigonometry, float, 1 << 23, 1e-4)

HD float activations(u32 i)
{
    float x = uniform(i);
    for (int layer = 0; layer < 32; layer++)
        x = 0.25f * (tanhf(x) + erff(x) + log1pf(expf(-x))) + 0.1f * rsqrtf(x + 1);
    return x;
}
THREAD_ROW(activations, float, 1 << 23, 1e-5)

HD double special_functions_f64(u32 i)
{
    double sum = 0, x = uniform(i) + 0.5;
    for (int k = 1; k <= 8; k++)
        sum += pow(x, 1.0 / k) * exp(-x * k) + log(x + k) / sqrt(x * k);
    return sum;
}
THREAD_ROW(special_functions_f64, double, 1 << 22, 1e-12)

// Follows a ray between mirrors' centres: divisions and roots.
HD float ray_march(u32 i)
{
    float x = uniform(i), y = uniform(~i), z = 0, nearest = 10;
    for (int step = 0; step < 64; step++) {
        float dx = x - step % 3, dy = y - step % 5, dz = z + 2, length = sqrtf(dx * dx + dy * dy + dz * dz);
        nearest = fminf(nearest, length);
        x += 0.01f * dx / length;
        y += 0.01f * dy / length;
        z += 0.01f * dz / length;
    }
    return nearest + z;
}
THREAD_ROW(ray_march, float, 1 << 23, 1e-4)

// This and the next index an array of their own at run time.
HD u32 insertion_sort(u32 i)
{
    u32 keys[24], hash = 0;
    for (u32 count = 0; count < 24; count++) {
        u32 key = mix(i * 24 + count), at = count;
        for (; at && keys[at - 1] > key; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
    for (u32 key : keys)
        hash = hash * 31 + key;
    return hash;
}
THREAD_ROW(insertion_sort, u32, 1 << 21, 0)

HD u32 edit_distance(u32 i)
{
    unsigned char row[33];
    u64 a = mix64(i), b = mix64(~i);
    u32 length = 24 + i / 32 % 9;
    for (u32 x = 0; x <= length; x++)
        row[x] = x;
    for (u32 y = 0; y < 32; y++) {
        u32 diagonal = row[0]++;
        for (u32 x = 0; x < length; x++) {
            u32 changed = diagonal + ((a >> 2 * x & 3) != (b >> 2 * y & 3));
            diagonal = row[x + 1];
            u32 moved = (diagonal < row[x] ? diagonal : row[x]) + 1;
            row[x + 1] = changed < moved ? changed : moved;
        }
    }
    return row[length];
}
THREAD_ROW(edit_distance, u32, 1 << 21, 0)

HD u32 pick_bytes(u32 low, u32 high, u32 choice)
{
#ifdef __CUDA_ARCH__
    return __byte_perm(low, high, choice);
#else
    u64 bytes = (u64)high << 32 | low;
    return SUM(0, 4, (u32)(bytes >> 8 * (choice >> 4 * u & 7) & 255) << 8 * u);
#endif
}

// A stream cipher's rounds, and a table of eight bytes kept in two registers.
HD u32 byte_shuffles(u32 i)
{
    u32 a = i, b = 1, c = 2, d = 3;
    for (int round = 0; round < 128; round++) {
        d = pick_bytes(d ^ (a += b), 0, 0x1032);
        b = pick_bytes(b ^ (c += d), 0, 0x2103);
        a ^= pick_bytes(0x6b3f91c5, 0x1d7ae208, c & 0x7777);
    }
    return a ^ b ^ c ^ d;
}
THREAD_ROW(byte_shuffles, u32, 1 << 23, 0)
