// Spin locks that the lanes of one warp contend for. They need each lane to make progress on its own.
#include "check.cuh"

constexpr u32 BLOCKS = 4, THREADS = 64;

struct Guarded {
    u32 lock, next_ticket, serving, count, sum;
};

__device__ void update(volatile Guarded *guarded)
{
    __threadfence();
    guarded->count = guarded->count + 1;
    guarded->sum = guarded->sum + threadIdx.x;
    __threadfence();
}

__device__ void with_spin_lock(Guarded *guarded)
{
    while (atomicCAS(&guarded->lock, 0, 1) != 0)
        ;
    update(guarded);
    atomicExch(&guarded->lock, 0);
}

__global__ void in_global(Guarded *guarded)
{
    with_spin_lock(guarded);
}

__global__ void in_shared(Guarded *total)
{
    __shared__ Guarded guarded;
    if (threadIdx.x == 0)
        guarded = {};
    __syncthreads();
    with_spin_lock(&guarded);
    __syncthreads();
    if (threadIdx.x == 0) {
        atomicAdd(&total->count, guarded.count);
        atomicAdd(&total->sum, guarded.sum);
    }
}

__global__ void with_tickets(Guarded *guarded)
{
    u32 ticket = atomicAdd(&guarded->next_ticket, 1);
    while (*(volatile u32 *)&guarded->serving != ticket)
        __nanosleep(20);
    update(guarded);
    atomicAdd(&guarded->serving, 1);
}

int main()
{
    for (auto kernel : {in_global, in_shared, with_tickets}) {
        Array<Guarded> guarded(1);
        kernel<<<BLOCKS, THREADS>>>(guarded);
        Guarded got = guarded.read()[0];
        EXPECT(got.count == BLOCKS * THREADS && got.sum == BLOCKS * THREADS * (THREADS - 1) / 2);
    }
    return finish();
}
