// Allocation, copies and memset, with pinned and pageable memory, at odd sizes and offsets.
#include "check.cuh"

typedef unsigned char byte;
constexpr size_t LARGEST = 70 << 20, ROOM = LARGEST + 64;

static void check_round_trips(byte *source, byte *back)
{
    Array<byte> first(ROOM), second(ROOM);
    for (size_t i = 0; i < ROOM; i += 4)
        *(u32 *)(source + i) = mix(i);
    for (size_t size : {0UL, 1UL, 3UL, 4UL, 255UL, 4097UL, 65537UL, (1UL << 20) + 5, LARGEST + 1}) {
        size_t offset = size % 7;
        memset(back, 0, size + 16);
        CUDA(cudaMemset(second, 0xee, size + 16));
        CUDA(cudaMemcpy(first + offset, source + 1, size, cudaMemcpyHostToDevice));
        CUDA(cudaMemcpy(second + 3, first + offset, size, cudaMemcpyDeviceToDevice));
        CUDA(cudaMemcpy(back + 2, second + 2, size + 2, cudaMemcpyDefault));
        if (memcmp(back + 3, source + 1, size))
            FAIL("%zu bytes came back changed", size);
        EXPECT(back[1] == 0 && back[2] == 0xee && back[size + 3] == 0xee && back[size + 4] == 0);
    }
}

static void check_memset()
{
    std::vector<byte> want(5000);
    Array<byte> bytes(want);
    for (u32 i = 1; i < 60; i++) {
        size_t offset = mix(i) % 2500, size = mix(~i) % (i % 2 ? 9 : 2500);
        CUDA(cudaMemset(bytes + offset, 0x100 + i, size));
        memset(&want[offset], i, size);
    }
    EXPECT_EACH(bytes.read(), want[i]);
}

// An asynchronous copy has taken its bytes from pageable memory by the time that it returns.
static void check_source_reuse()
{
    Array<u32> values(2000);
    for (u32 i = 0; i < 2000; i++)
        CUDA(cudaMemcpyAsync(values + i, &i, sizeof i, cudaMemcpyHostToDevice));
    EXPECT_EACH(values.read(), i);
}

static void check_allocation()
{
    byte *blocks[200] = {}, *none;
    size_t free_bytes, total_bytes;
    for (u32 step = 0; step < 1000; step++) {
        u32 slot = mix(step) % 200;
        size_t size = 1 + mix(slot) % (slot % 10 ? 3000 : 3000000);
        if (blocks[slot]) {
            byte ends[2];
            CUDA(cudaMemcpy(&ends[0], blocks[slot], 1, cudaMemcpyDeviceToHost));
            CUDA(cudaMemcpy(&ends[1], blocks[slot] + size - 1, 1, cudaMemcpyDeviceToHost));
            EXPECT(ends[0] == slot && ends[1] == slot);
        }
        CUDA(cudaFree(blocks[slot]));
        CUDA(cudaMalloc(&blocks[slot], size));
        EXPECT((size_t)blocks[slot] % 256 == 0);
        CUDA(cudaMemset(blocks[slot], slot, size));
    }
    for (byte *block : blocks)
        CUDA(cudaFree(block));
    CUDA(cudaMemGetInfo(&free_bytes, &total_bytes));
    EXPECT(free_bytes > 0 && free_bytes <= total_bytes);
    CUDA_GIVES(cudaMalloc(&none, 2 * total_bytes), cudaErrorMemoryAllocation);
    CUDA_GIVES(cudaFree(&total_bytes), cudaErrorInvalidValue);
}

int main()
{
    byte *pinned, *pageable = (byte *)malloc(ROOM);
    CUDA(cudaMallocHost(&pinned, ROOM));
    check_round_trips(pinned, pageable);
    check_round_trips(pageable, pinned);
    CUDA(cudaFreeHost(pinned));
    free(pageable);
    check_memset();
    check_source_reuse();
    check_allocation();
    return finish();
}
