// Relocatable device code: functions, variables and kernels from another translation unit.
#include "check.cuh"
#include "linking.cuh"

__constant__ int offsets[2] = {1000, 2000};
static __device__ int own = 1;

__global__ void in_this_unit(int *out)
{
    out[threadIdx.x] = from_other_unit(times<3>(threadIdx.x)) + own;
}

int main()
{
    Array<int> out(64);
    int count = 0;
    in_this_unit<<<1, 64>>>(out);
    EXPECT_EACH(out.read(), 9 * i + 1000 * (1 + i % 2) + 21);
    in_other_unit<<<1, 64>>>(out);
    EXPECT_EACH(out.read(), 3 * i + 1000 * (1 + i % 2) + 20);
    CUDA(cudaMemcpyFromSymbol(&count, calls, sizeof count));
    EXPECT(count == 128);
    return finish();
}
