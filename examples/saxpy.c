// y = a * x + y on the device, through CUDA's driver API. The kernel is PTX and the declarations are below,
// so this builds without a CUDA toolkit:
//     cc examples/saxpy.c build/lib/telewarp/libcuda.so.1 -o build/saxpy
//     build/bin/telewarp run -- build/saxpy
#include <stdio.h>
#include <stdlib.h>

typedef unsigned long long device_pointer;

int cuInit(unsigned flags);
int cuGetErrorString(int status, const char **text);
int cuDeviceGet(int *device, int ordinal);
int cuDeviceGetName(char *name, int size, int device);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuCtxSetCurrent(void *context);
int cuModuleLoadData(void **module, const void *image);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuMemAlloc_v2(device_pointer *memory, size_t bytes);
int cuMemcpyHtoD_v2(device_pointer to, const void *from, size_t bytes);
int cuMemcpyDtoH_v2(void *to, device_pointer from, size_t bytes);
int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,
                   void **extra);

static const char ptx[] = ".version 7.0\n"
                          ".target sm_80\n"
                          ".address_size 64\n"
                          ".visible .entry saxpy(.param .f32 a, .param .u64 x, .param .u64 y) {\n"
                          "    .reg .u32 %block, %size, %thread, %i;\n"
                          "    .reg .u64 %x, %y;\n"
                          "    .reg .f32 %a, %xi, %yi;\n"
                          "    mov.u32 %block, %ctaid.x;\n"
                          "    mov.u32 %size, %ntid.x;\n"
                          "    mov.u32 %thread, %tid.x;\n"
                          "    mad.lo.u32 %i, %block, %size, %thread;\n"
                          "    ld.param.f32 %a, [a];\n"
                          "    ld.param.u64 %x, [x];\n"
                          "    ld.param.u64 %y, [y];\n"
                          "    mad.wide.u32 %x, %i, 4, %x;\n"
                          "    mad.wide.u32 %y, %i, 4, %y;\n"
                          "    ld.global.f32 %xi, [%x];\n"
                          "    ld.global.f32 %yi, [%y];\n"
                          "    fma.rn.f32 %yi, %a, %xi, %yi;\n"
                          "    st.global.f32 [%y], %yi;\n"
                          "    ret;\n"
                          "}\n";

enum {
    COUNT = 1 << 20,
    BLOCK = 256
};

#define CHECK(call) check(call, #call)

static void check(int status, const char *call)
{
    const char *text = NULL;
    if (status == 0)
        return;
    cuGetErrorString(status, &text);
    fprintf(stderr, "%s: %s\n", call, text ? text : "unknown error");
    exit(1);
}

static device_pointer upload(const float *values)
{
    device_pointer memory;
    CHECK(cuMemAlloc_v2(&memory, COUNT * sizeof *values));
    CHECK(cuMemcpyHtoD_v2(memory, values, COUNT * sizeof *values));
    return memory;
}

int main(void)
{
    int device;
    char name[256];
    void *context, *module, *saxpy;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDeviceGetName(name, sizeof name, device));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, ptx));
    CHECK(cuModuleGetFunction(&saxpy, module, "saxpy"));

    static float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    float a = 2;
    device_pointer x = upload(values), y = upload(values);
    void *arguments[] = {&a, &x, &y};
    CHECK(cuLaunchKernel(saxpy, COUNT / BLOCK, 1, 1, BLOCK, 1, 1, 0, NULL, arguments, NULL));
    CHECK(cuMemcpyDtoH_v2(values, y, sizeof values));
    CHECK(cuDevicePrimaryCtxRelease_v2(device));

    int right = 0;
    for (int i = 0; i < COUNT; i++)
        right += values[i] == 3 * (float)i;
    printf("saxpy on %s: %d of %d results are right\n", name, right, COUNT);
    return right != COUNT;
}
