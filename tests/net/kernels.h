// The kernels of this folder's programs, and the way to a context that has them.
#ifndef TW_TESTS_NET_KERNELS_H
#define TW_TESTS_NET_KERNELS_H

#include <cuda.h>
#include <stddef.h>

// Each takes a pointer and a number.
// step: words[i] = 3 * words[i] + number. follow, complement and offset: the same for the words at *pointer,
// ~pointer and pointer + *pointer.
// answer: sets word 1, waits for word 0 to be set, and copies it to word 2.
#define STEP_KERNEL(name, load)                                             \
    ".entry " name "(.param .u64 pointer, .param .u32 number) {\n"          \
    "  .reg .b32 %r<4>; .reg .b64 %at;\n"                                   \
    "  ld.param.u64 %at, [pointer];" load "\n"                              \
    "  mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;\n" \
    "  mad.lo.u32 %r0, %r0, %r1, %r2; mad.wide.u32 %at, %r0, 4, %at;\n"     \
    "  ld.param.u32 %r3, [number]; ld.global.u32 %r1, [%at];\n"             \
    "  mad.lo.u32 %r1, %r1, 3, %r3; st.global.u32 [%at], %r1; ret;\n"       \
    "}\n"
#define ANSWER_KERNEL                                                                  \
    ".entry answer(.param .u64 pointer) {\n"                                           \
    "  .reg .b32 %r; .reg .b64 %at; .reg .pred %p;\n"                                  \
    "  ld.param.u64 %at, [pointer]; st.volatile.global.u32 [%at+4], 1;\n"              \
    "again: ld.volatile.global.u32 %r, [%at]; setp.eq.u32 %p, %r, 0; @%p bra again;\n" \
    "  st.global.u32 [%at+8], %r; ret;\n"                                              \
    "}\n"
// clang-format off
#define KERNELS                                                                       \
    ".version 7.0\n.target sm_75\n.address_size 64\n"                                 \
    STEP_KERNEL("step", "")                                                           \
    STEP_KERNEL("follow", "ld.global.u64 %at, [%at];")                                \
    STEP_KERNEL("complement", "not.b64 %at, %at;")                                    \
    STEP_KERNEL("offset", ".reg .b64 %d; ld.global.u64 %d, [%at]; add.u64 %at, %at, %d;") \
    ANSWER_KERNEL
// clang-format on

static inline CUresult open_device(CUdevice device, CUmodule *module)
{
    CUcontext context;
    CUresult result;
    if ((result = cuInit(0)) || (result = cuDevicePrimaryCtxRetain(&context, device)) ||
        (result = cuCtxSetCurrent(context)))
        return result;
    return cuModuleLoadData(module, KERNELS);
}

static inline CUresult launch(CUmodule module, const char *name, CUdeviceptr pointer, unsigned threads,
                              unsigned number)
{
    CUfunction function;
    CUresult result = cuModuleGetFunction(&function, module, name);
    return result ? result
                  : cuLaunchKernel(function, threads, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&pointer, &number},
                                   NULL);
}

#endif
