// VkFFT on OpenCL. It knows only whole buffers, so its arguments are replaced as it sets them.
#include <stdlib.h>

#include "server/device/opencl/opencl.h"

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value);

#define VKFFT_BACKEND 3
#define clSetKernelArg set_argument
#include "server/device/vkfft.h"
#undef clSetKernelArg

enum {
    DATA_ARGUMENTS = 2 // they come first
};

// The run that is being enqueued. While there is none, VkFFT is working on buffers of its own.
static struct enqueueing {
    tw_cl_device *cl;
    const tw_fourier_plan *plan;
    const tw_place *places;
    cl_mem parts[TW_FOURIER_ROLES]; // of the pool
} now;

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    if (!now.plan || index >= DATA_ARGUMENTS)
        return clSetKernelArg(kernel, index, size, value);
    const tw_fourier_role role = tw_vkfft_role(now.plan->own, *(const cl_mem *)value);
    const uint64_t address = tw_place_address(now.places[role]);
    if (now.cl->has_addresses)
        return clSetKernelArgSVMPointer(kernel, index, (void *)address);
    cl_int result = CL_SUCCESS;
    if (!now.parts[role])
        now.parts[role] = clCreateSubBuffer(now.cl->pool, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                            &(cl_buffer_region){address, now.plan->sizes[role]}, &result);
    return result ? result : clSetKernelArg(kernel, index, size, &now.parts[role]);
}

// VkFFT's kernels count in 32 bits.
static uint64_t largest(tw_device *device)
{
    (void)device;
    return UINT32_MAX;
}

static bool make(tw_device *device, tw_fourier_plan *plan, tw_error *error)
{
    const VkFFTConfiguration wish = {.device = &tw_cl(device)->id, .context = &tw_cl(device)->context};
    return (plan->own = tw_device_calloc(sizeof(tw_vkfft), error)) &&
           tw_vkfft_make(plan->own, plan, wish, error);
}

static bool append(tw_device *device, tw_fourier_plan *plan, const tw_place places[TW_FOURIER_ROLES],
                   tw_error *error)
{
    now = (struct enqueueing){tw_cl(device), plan, places, {0}};
    const bool is_done =
        tw_vkfft_append(plan->own, plan, (VkFFTLaunchParams){.commandQueue = &now.cl->queue}, error);
    for (size_t role = 0; role < TW_FOURIER_ROLES; role++) {
        if (now.parts[role])
            clReleaseMemObject(now.parts[role]);
    }
    now = (struct enqueueing){0};
    return is_done;
}

static void drop(tw_device *device, tw_fourier_plan *plan)
{
    (void)device;
    if (plan->own)
        tw_vkfft_drop(plan->own);
    free(plan->own);
}

const tw_fourier_backend tw_opencl_fourier = {largest, make, append, NULL, drop};
