// A kernel that has already run gets a deeper stack when the limit is raised.
#include "descend.cuh"

int main()
{
    Array<u32> out(8);
    run_descent<<<1, 8>>>(0, out);
    EXPECT_EACH(out.read(), descend_from(0, i));
    CUDA(cudaDeviceSetLimit(cudaLimitStackSize, 40000));
    run_descent<<<1, 8>>>(100, out);
    EXPECT_EACH(out.read(), descend_from(100, i));
    return finish();
}
