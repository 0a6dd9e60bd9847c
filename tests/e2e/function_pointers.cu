// Calls through pointers that differ by lane, come from an initialised table, or pass through the host.
#include "check.cuh"

typedef u32 (*Operation)(u32, u32);

HD u32 add(u32 a, u32 b)
{
    return a + b;
}

HD u32 scramble(u32 a, u32 b)
{
    return mix(a) ^ b;
}

HD u32 common_divisor(u32 a, u32 b)
{
    while (b) {
        u32 rest = a % b;
        a = b, b = rest;
    }
    return a;
}

__device__ Operation table[3] = {add, scramble, common_divisor};

__device__ __noinline__ u32 twice(Operation operation, u32 a, u32 b)
{
    return operation(operation(a, b), b);
}

__global__ void apply(Operation given, u32 *out)
{
    u32 t = threadIdx.x;
    out[t] = table[t % 3](t, 36) + twice(given, t, 5) + (table[t % 3] == given) + (given == scramble);
}

int main()
{
    const Operation on_host[3] = {add, scramble, common_divisor};
    Operation on_device[3];
    Array<u32> out(100);
    CUDA(cudaMemcpyFromSymbol(on_device, table, sizeof on_device));
    for (u32 k = 0; k < 3; k++) {
        apply<<<1, 100>>>(on_device[k], out);
        EXPECT_EACH(out.read(),
                    on_host[i % 3](i, 36) + on_host[k](on_host[k](i, 5), 5) + (i % 3 == k) + (k == 1));
    }
    return finish();
}
