// mma and ldmatrix, whose placing of elements in lanes PTX lays down and programs depend on.
#include "matrices.cuh"

#include <cuda_fp16.h>

// Where accumulator register i of this lane lies in the 16 x 8 result.
__device__ u32 place(u32 i)
{
    return (threadIdx.x / 4 + i / 2 * 8) * 8 + threadIdx.x % 4 * 2 + i % 2;
}

#define MMA(name, kind, c, a, b)                                                                   \
    asm volatile("mma.sync.aligned." name " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
                 : kind(c[0]), kind(c[1]), kind(c[2]), kind(c[3])                                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

__global__ void in_f16(float *out)
{
    __shared__ __align__(16) half a_tile[16][16], b_tile[16][8];
    u32 lane = threadIdx.x, a[4], b[2];
    float c[4];
    for (u32 i = lane; i < 256; i += 32)
        a_tile[i / 16][i % 16] = element(A, i / 16, i % 16);
    for (u32 i = lane; i < 128; i += 32)
        b_tile[i / 8][i % 8] = element(B, i / 8, i % 8);
    for (u32 i = 0; i < 4; i++)
        c[i] = element(C, place(i) / 8, place(i) % 8);
    __syncwarp();
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : "r"((u32)__cvta_generic_to_shared(&a_tile[lane % 16][lane / 16 * 8]))
                 : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                 : "=r"(b[0]), "=r"(b[1])
                 : "r"((u32)__cvta_generic_to_shared(b_tile[lane % 16]))
                 : "memory");
    MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f", c, a, b);
    for (u32 i = 0; i < 4; i++)
        out[place(i)] = c[i];
}

__global__ void in_s8(float *out)
{
    u32 group = threadIdx.x / 4, k = threadIdx.x % 4 * 4, a[4] = {}, b[2] = {};
    int c[4];
    for (u32 i = 0; i < 4; i++) {
        c[i] = element(C, place(i) / 8, place(i) % 8);
        for (u32 byte = 0; byte < 4; byte++) {
            a[i] |= (element(A, group + i % 2 * 8, k + i / 2 * 16 + byte) & 255) << 8 * byte;
            b[i / 2] |= (element(B, k + i / 2 * 16 + byte, group) & 255) << 8 * byte;
        }
    }
    MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r", c, a, b);
    for (u32 i = 0; i < 4; i++)
        out[place(i)] = c[i];
}

int main()
{
    Array<float> out(128);
    in_f16<<<1, 32>>>(out);
    EXPECT_EACH(out.read(), product(i / 8, i % 8, 16));
    in_s8<<<1, 32>>>(out);
    EXPECT_EACH(out.read(), product(i / 8, i % 8, 32));
    return finish();
}
