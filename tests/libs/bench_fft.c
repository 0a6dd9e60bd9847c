// Times Fourier transforms, out of place, with whichever libcufft.so.12 the loader finds. Prints a name and
// microseconds for each. Arguments are the numbers of the only shapes to run.
#include "client_libs/fft/abi.h"
#include "tests/libs/bench.h"

int cufftPlanMany(int *plan, int rank, const int *lengths, int *in, int in_step, int in_distance, int *out,
                  int out_step, int out_distance, int type, int batches);
int cufftXtExec(int plan, CUdeviceptr from, CUdeviceptr to, int direction);
int cufftDestroy(int plan);

static const struct shape {
    const char *name;
    int type, lengths[3], batches;
} shapes[] = {
    {"small C2C", CUFFT_C2C, {1024}, 1},          {"small R2C", CUFFT_R2C, {400}, 300},
    {"small C2C", CUFFT_C2C, {128, 128}, 1},      {"small Z2Z", CUFFT_Z2Z, {32, 32, 32}, 1},
    {"skinny C2C", CUFFT_C2C, {64}, 131072},      {"skinny C2C", CUFFT_C2C, {1000}, 8192},
    {"skinny C2C", CUFFT_C2C, {1031}, 2048},      {"skinny R2C", CUFFT_R2C, {2048}, 8192},
    {"skinny Z2Z", CUFFT_Z2Z, {512}, 8192},       {"large C2C", CUFFT_C2C, {1 << 22}, 2},
    {"large C2C", CUFFT_C2C, {4096, 4096}, 1},    {"large C2R", CUFFT_C2R, {1080, 1920}, 8},
    {"large C2C", CUFFT_C2C, {256, 256, 256}, 1}, {"large Z2Z", CUFFT_Z2Z, {2048, 2048}, 1},
};

typedef struct run {
    int plan, direction;
    CUdeviceptr from, to;
} run;

static void transform(const void *argument)
{
    const run *r = argument;
    MUST(cufftXtExec(r->plan, r->from, r->to, r->direction));
}

static void time_shape(run r, const struct shape *s)
{
    const int rank = 1 + (s->lengths[1] > 0) + (s->lengths[2] > 0);
    MUST(cufftPlanMany(&r.plan, rank, s->lengths, NULL, 1, 0, NULL, 1, 0, s->type, s->batches));
    r.direction = s->type == CUFFT_C2R ? CUFFT_INVERSE : CUFFT_FORWARD;
    printf("fft %s", s->name);
    for (int axis = 0; axis < rank; axis++)
        printf("%c%d", axis ? 'x' : ' ', s->lengths[axis]);
    printf("*%d\t%.2f\n", s->batches, microseconds_of(transform, &r));
    MUST(cufftDestroy(r.plan));
}

int main(int argc, char **argv)
{
    start_cuda();
    const run r = {.from = noisy_memory(128 * TW_MIB), .to = noisy_memory(128 * TW_MIB)};
    for (int i = 1; i < argc; i++)
        time_shape(r, &shapes[strtoul(argv[i], NULL, 10) % TW_COUNT(shapes)]);
    for (size_t i = 0; argc == 1 && i < TW_COUNT(shapes); i++)
        time_shape(r, &shapes[i]);
}
