// Graphs as the runtime makes them: captured, updated from a second capture, and changed node by node.
#include "check.cuh"

__device__ int bias;

__global__ void step(int *values, int addend)
{
    values[threadIdx.x] = 2 * values[threadIdx.x] + addend + bias;
}

static cudaGraph_t capture(cudaStream_t stream, int *values, const int *host_bias, int addend)
{
    cudaGraph_t graph;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CUDA(cudaMemsetAsync(values, 0, 32 * sizeof(int), stream));
    CUDA(cudaMemcpyToSymbolAsync(bias, host_bias, sizeof(int), 0, cudaMemcpyHostToDevice, stream));
    for (int i = 0; i < 3; i++)
        step<<<1, 32, 0, stream>>>(values, addend);
    CUDA(cudaStreamEndCapture(stream, &graph));
    return graph;
}

static void check_launch(cudaGraphExec_t executable, cudaStream_t stream, Array<int> &values, int expected)
{
    CUDA(cudaGraphLaunch(executable, stream));
    CUDA(cudaStreamSynchronize(stream));
    EXPECT_EACH(values.read(), expected);
}

int main()
{
    Array<int> values(32);
    int host_bias = 0;
    cudaStream_t stream = cudaStreamPerThread;
    cudaGraph_t graph = capture(stream, values, &host_bias, 1);
    cudaGraphExec_t executable;
    CUDA(cudaGraphInstantiate(&executable, graph));
    check_launch(executable, stream, values, 7);
    host_bias = 10;
    check_launch(executable, stream, values, 77);

    cudaGraphExecUpdateResultInfo info;
    cudaGraph_t changed = capture(stream, values, &host_bias, 2);
    CUDA(cudaGraphExecUpdate(executable, changed, &info));
    CUDA(cudaGraphDestroy(changed));
    check_launch(executable, stream, values, 84);

    cudaGraphNode_t nodes[5];
    size_t count = 5;
    cudaKernelNodeParams kernel;
    cudaMemcpy3DParms copy;
    CUDA(cudaGraphGetNodes(graph, nodes, &count));
    CUDA(cudaGraphMemcpyNodeGetParams(nodes[1], &copy));
    EXPECT(copy.extent.width == sizeof(int) && copy.srcPtr.ptr == &host_bias);
    CUDA(cudaGraphKernelNodeGetParams(nodes[4], &kernel));
    EXPECT(kernel.func == (void *)step && kernel.blockDim.x == 32);
    int addend = 100;
    void *arguments[] = {&values.data, &addend};
    kernel.kernelParams = arguments;
    CUDA(cudaGraphExecKernelNodeSetParams(executable, nodes[4], &kernel));
    check_launch(executable, stream, values, 182);
    CUDA(cudaGraphExecDestroy(executable));
    CUDA(cudaGraphDestroy(graph));
    return finish();
}
