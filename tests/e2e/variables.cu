// Module variables: initial values, pointers between them, access from the host, and device reset.
#include "check.cuh"

struct Entry {
    char tag;
    double weight;
    const int *source;
};

__device__ int primes[5] = {2, 3, 5, 7};
__device__ Entry entry = {'x', 2.5, &primes[2]};
__device__ const char *greeting = "hello";
__device__ __align__(256) char aligned[3];
__device__ u32 launches;
__constant__ u32 table[16000] = {100, 200};

__global__ void report(int *out)
{
    static int calls = 10;
    out[0] = primes[3] + primes[4];
    out[1] = entry.tag + (int)(2 * entry.weight) + *entry.source;
    out[2] = greeting[++launches];
    out[3] = table[launches] + table[15999];
    out[4] = calls++;
}

static void expect_report(std::vector<int> want)
{
    Array<int> out(want.size());
    report<<<1, 1>>>(out);
    EXPECT_EACH(out.read(), want[i]);
}

int main()
{
    expect_report({7, 'x' + 10, 'e', 200, 10});

    int replacements[3] = {50, 70, 1}, *address;
    u32 count = 0, last = 9;
    size_t size = 0;
    CUDA(cudaMemcpyToSymbol(primes, replacements, sizeof replacements, 2 * sizeof(int)));
    CUDA(cudaMemcpyToSymbol(table, &last, sizeof last, 15999 * sizeof last));
    expect_report({71, 'x' + 55, 'l', 9, 11});
    CUDA(cudaMemcpyFromSymbol(&count, launches, sizeof count));
    CUDA(cudaGetSymbolSize(&size, primes));
    EXPECT(count == 2 && size == sizeof primes);
    CUDA_GIVES(cudaMemcpyToSymbol(primes, replacements, sizeof replacements, 12), cudaErrorInvalidValue);

    Entry copy;
    CUDA(cudaGetSymbolAddress((void **)&address, primes));
    CUDA(cudaMemcpyFromSymbol(&copy, entry, sizeof copy));
    EXPECT(copy.source == address + 2);
    CUDA(cudaGetSymbolAddress((void **)&address, aligned));
    EXPECT((size_t)address % 256 == 0);

    CUDA(cudaDeviceReset());
    expect_report({7, 'x' + 10, 'e', 200, 10});
    return finish();
}
