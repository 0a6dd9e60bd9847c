// Kernels for clang, which has no CUDA headers here. clang_ptx.py runs them.
#define __global__ extern "C" __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define THREAD __nvvm_read_ptx_sreg_tid_x()

struct Mixed {
    char small;
    short middle[3];
    double large;
};

__constant__ int primes[] = {2, 3, 5, 7, 11};
__device__ int base = 1000;
__device__ int *base_pointer = &base;

__device__ __attribute__((noinline)) Mixed changed(Mixed m, int by)
{
    m.middle[by % 3] += m.small;
    m.large *= by;
    return m;
}

__device__ int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__device__ int negated(int n)
{
    return -n;
}

__global__ void calls(Mixed m, double *y)
{
    int t = THREAD, local[8];
    for (int i = 0; i < 8; i++)
        local[i] = (t & 1 ? fibonacci : negated)(i);
    m = changed(m, t);
    y[t] = m.middle[0] + m.large + local[t % 8] + primes[t % 5] + *base_pointer;
}

__global__ void sums(const unsigned *x, unsigned *total, unsigned *reversed)
{
    __shared__ unsigned copy[64];
    unsigned value = copy[THREAD] = x[THREAD];
    __syncthreads();
    reversed[THREAD] = copy[63 - THREAD];
    for (int step = 16; step; step /= 2)
        value += __nvvm_shfl_sync_bfly_i32(~0U, value, step, 31);
    if (THREAD % 32 == 0)
        __atomic_fetch_add(total, value, __ATOMIC_RELAXED);
}

// LLVM writes rotations and wide products in ways of its own.
__global__ void integers(const unsigned long *x, unsigned long *y)
{
    unsigned long v = x[THREAD];
    y += 6 * THREAD;
    y[0] = __builtin_rotateleft64(v, 13) ^ __builtin_rotateright64(v, THREAD);
    y[1] = (unsigned __int128)v * v + ((unsigned __int128)v << 3) >> 64;
    y[2] = __builtin_bswap64(v);
    y[3] = __builtin_popcountl(v) + __builtin_ctzl(v) * 100;
    y[4] = (signed char)v / 3 + v % 1000;
    y[5] = __builtin_rotateleft32(v, THREAD);
}
