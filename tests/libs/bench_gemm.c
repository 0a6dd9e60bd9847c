// Times matrix products with whichever libcublas.so.13 the loader finds. Prints a name and microseconds for
// each. Arguments are values of TELEWARP_BLAS_TILE to try in turn, or "s" or "h" for one type's usual choice.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client_libs/blas/abi.h"
#include "tests/libs/bench.h"

int cublasCreate_v2(void **handle);
int cublasDestroy_v2(void *handle);
int cublasGemmEx(void *handle, int a_op, int b_op, int m, int n, int k, const void *alpha, CUdeviceptr a,
                 int a_type, int lda, CUdeviceptr b, int b_type, int ldb, const void *beta, CUdeviceptr c,
                 int c_type, int ldc, int compute, int algorithm);
int cublasGemmStridedBatchedEx(void *handle, int a_op, int b_op, int m, int n, int k, const void *alpha,
                               CUdeviceptr a, int a_type, int lda, long long a_step, CUdeviceptr b,
                               int b_type, int ldb, long long b_step, const void *beta, CUdeviceptr c,
                               int c_type, int ldc, long long c_step, int batches, int compute,
                               int algorithm);

typedef struct shape {
    const char *kind, *ops;
    int m, n, k, batches;
} shape;

static const shape shapes[] = {
    {"small", "NN", 128, 128, 128, 1},    {"small", "TN", 256, 256, 256, 1},
    {"small", "NN", 512, 512, 512, 1},    {"small", "NT", 768, 384, 640, 1},
    {"small", "TN", 128, 128, 64, 96},    {"skinny", "TN", 4096, 1, 4096, 1},
    {"skinny", "TN", 11008, 16, 4096, 1}, {"skinny", "NN", 32, 8192, 2048, 1},
    {"skinny", "NT", 256, 256, 16384, 1}, {"skinny", "NN", 8192, 4096, 64, 1},
    {"large", "NN", 2048, 2048, 2048, 1}, {"large", "TN", 4096, 512, 4096, 1},
    {"large", "NT", 3000, 3000, 3000, 1}, {"large", "TN", 4096, 4096, 4096, 1},
    {"large", "NN", 8192, 8192, 4096, 1},
};

enum {
    MOST_ELEMENTS = 64 << 20
};

typedef struct product {
    void *handle;
    shape s;
    int type;
    CUdeviceptr a, b, c;
} product;

static void multiply(const void *argument)
{
    const product *p = argument;
    const shape s = p->s;
    const int a_op = s.ops[0] == 'T', b_op = s.ops[1] == 'T';
    if (s.batches == 1)
        MUST(cublasGemmEx(p->handle, a_op, b_op, s.m, s.n, s.k, &(float){1}, p->a, p->type, a_op ? s.k : s.m,
                          p->b, p->type, b_op ? s.n : s.k, &(float){0}, p->c, p->type, s.m,
                          CUBLAS_COMPUTE_32F, -1));
    else
        MUST(cublasGemmStridedBatchedEx(p->handle, a_op, b_op, s.m, s.n, s.k, &(float){1}, p->a, p->type,
                                        a_op ? s.k : s.m, s.m * s.k, p->b, p->type, b_op ? s.n : s.k,
                                        s.k * s.n, &(float){0}, p->c, p->type, s.m, s.m * s.n, s.batches,
                                        CUBLAS_COMPUTE_32F, -1));
}

static void time_shapes(product p, const char *tile)
{
    MUST(tile[1] ? setenv("TELEWARP_BLAS_TILE", tile, 1) : unsetenv("TELEWARP_BLAS_TILE"));
    MUST(cublasCreate_v2(&p.handle));
    p.type = tile[0] == 'h' ? CUDA_R_16F : CUDA_R_32F;
    for (size_t i = 0; i < TW_COUNT(shapes); i++) {
        p.s = shapes[i];
        printf("%s %s %s %dx%dx%d*%d\t%.2f\n",
               tile[1]          ? tile
               : tile[0] == 'h' ? "f16"
                                : "f32",
               p.s.kind, p.s.ops, p.s.m, p.s.n, p.s.k, p.s.batches, microseconds_of(multiply, &p));
    }
    MUST(cublasDestroy_v2(p.handle));
}

int main(int argc, char **argv)
{
    start_cuda();
    const size_t bytes = MOST_ELEMENTS * sizeof(float);
    const product p = {.a = noisy_memory(bytes), .b = noisy_memory(bytes), .c = noisy_memory(bytes)};
    for (int i = 1; i < argc; i++)
        time_shapes(p, argv[i]);
    if (argc == 1) {
        time_shapes(p, "s");
        time_shapes(p, "h");
    }
}
