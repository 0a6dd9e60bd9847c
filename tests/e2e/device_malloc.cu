// The device heap: blocks outlive their kernel, are reused once freed, and run out with a null pointer.
#include "check.cuh"

constexpr u32 HEAP_BYTES = 4 << 20, THREADS = 256;

struct Node {
    Node *next;
    u32 value;
};

__global__ void build_lists(Node **heads)
{
    u32 t = blockIdx.x * blockDim.x + threadIdx.x;
    for (u32 i = 0; i < t % 7; i++)
        heads[t] = new Node{heads[t], t + i};
}

__global__ void consume_lists(Node **heads, u32 *sums)
{
    u32 t = blockIdx.x * blockDim.x + threadIdx.x;
    for (Node *node = heads[THREADS - 1 - t], *next; node; node = next) {
        next = node->next;
        sums[THREADS - 1 - t] += node->value + (size_t)node % 16;
        delete node;
    }
}

// Takes several times the heap's size in all.
__global__ void churn(u32 *intact)
{
    for (u32 round = 0; round < 200; round++) {
        u32 words = 1 + mix(round + threadIdx.x) % 1000;
        volatile u32 *block = (u32 *)malloc(4 * words);
        if (!block)
            return;
        block[0] = block[words - 1] = threadIdx.x;
        intact[threadIdx.x] += block[0] == threadIdx.x && block[words - 1] == threadIdx.x;
        free((void *)block);
    }
}

__global__ void ask(size_t bytes, void **block)
{
    *block = malloc(bytes);
}

int main()
{
    CUDA(cudaDeviceSetLimit(cudaLimitMallocHeapSize, HEAP_BYTES));
    Array<Node *> heads(THREADS);
    Array<u32> sums(THREADS), intact(48);
    Array<void *> block(1);
    build_lists<<<4, THREADS / 4>>>(heads);
    consume_lists<<<2, THREADS / 2>>>(heads, sums);
    EXPECT_EACH(sums.read(), i % 7 * (2 * i + i % 7 - 1) / 2);
    churn<<<1, 48>>>(intact);
    EXPECT_EACH(intact.read(), 200);
    ask<<<1, 1>>>(16 * HEAP_BYTES, block);
    EXPECT(!block.read()[0]);
    ask<<<1, 1>>>(HEAP_BYTES / 8, block);
    EXPECT(block.read()[0]);
    return finish();
}
