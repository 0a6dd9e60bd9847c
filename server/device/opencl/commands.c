// Commands go straight into one in-order queue. A batch is those up to a marker.
#include <string.h>

#include "common/clock.h"
#include "server/device/opencl/opencl.h"

#define SHORTEST_NAP (20 * TW_MICROSECOND)
#define LONGEST_NAP TW_MILLISECOND

static bool succeeded(tw_cl_device *cl, cl_int result, const char *call)
{
    if (result && !cl->base.fault->status)
        tw_cl_check(result, call, cl->base.fault);
    return !result;
}

#define MUST(cl, function, ...) succeeded(cl, function(__VA_ARGS__), #function)

static void *address_of(tw_place place)
{
    return (void *)tw_place_address(place);
}

// The queue is in order as it is.
void tw_cl_barrier(tw_device *device)
{
    (void)device;
}

static bool name_memory(tw_cl_device *cl, cl_kernel kernel)
{
    if (!cl->has_addresses)
        return MUST(cl, clSetKernelArg, kernel, 1, sizeof(cl_mem), &cl->pool);
    // An empty list is an error.
    return !cl->allocations.count || MUST(cl, clSetKernelExecInfo, kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS,
                                          cl->allocations.count * sizeof(void *), cl->allocations.at);
}

void tw_cl_dispatch(tw_device *device, tw_pipeline *pipeline, const void *arguments, const uint32_t groups[3])
{
    tw_cl_device *cl = tw_cl(device);
    if (pipeline->allocations_version != cl->allocations_version && !name_memory(cl, pipeline->kernel))
        return;
    pipeline->allocations_version = cl->allocations_version;
    size_t group[3] = {pipeline->needs.group_threads, 1, 1};
    size_t all[3] = {groups[0] * group[0], groups[1], groups[2]};
    if (MUST(cl, clSetKernelArg, pipeline->kernel, 0, pipeline->needs.argument_bytes, arguments))
        MUST(cl, clEnqueueNDRangeKernel, cl->queue, pipeline->kernel, 3, NULL, all, group, 0, NULL, NULL);
}

static tw_cl_pages *pages_of(tw_place place)
{
    return place.memory->host ? place.memory->handle : NULL;
}

// NVIDIA's driver may read a copy's host memory as soon as it is enqueued, ahead of the queue, and then also
// write it if both sides are the host's. So such a copy waits for the earlier ones that it depends on.
static void order_host_copy(tw_cl_device *cl, tw_place to, tw_place from, uint64_t size)
{
    tw_cl_pages *source = pages_of(from), *target = pages_of(to);
    uint64_t serial = cl->submitted + 1;
    if (source) {
        bool stale = source->written_by > cl->finished && from.offset < source->written_end &&
                     source->written_start < from.offset + size;
        if (stale || (target && target->used_by > cl->finished)) {
            MUST(cl, clFinish, cl->queue);
            source->written_by = 0;
        }
        source->used_by = serial;
    }
    if (target) {
        bool first = target->written_by <= cl->finished;
        target->written_start = first ? to.offset : TW_MIN(target->written_start, to.offset);
        target->written_end = TW_MAX(first ? 0 : target->written_end, to.offset + size);
        target->used_by = target->written_by = serial;
    }
}

static void copy_with_buffers(tw_cl_device *cl, tw_place to, tw_place from, uint64_t size)
{
    const tw_memory *target = to.memory, *source = from.memory;
    if (!target->host && !source->host)
        MUST(cl, clEnqueueCopyBuffer, cl->queue, source->handle, target->handle, from.offset, to.offset, size,
             0, NULL, NULL);
    else if (!target->host)
        MUST(cl, clEnqueueWriteBuffer, cl->queue, target->handle, CL_FALSE, to.offset, size,
             source->host + from.offset, 0, NULL, NULL);
    else if (!source->host)
        MUST(cl, clEnqueueReadBuffer, cl->queue, source->handle, CL_FALSE, from.offset, size,
             target->host + to.offset, 0, NULL, NULL);
    else if (MUST(cl, clFinish, cl->queue))
        memcpy(target->host + to.offset, source->host + from.offset, size);
}

void tw_cl_copy(tw_device *device, tw_place to, tw_place from, uint64_t size)
{
    tw_cl_device *cl = tw_cl(device);
    if (cl->is_remote)
        order_host_copy(cl, to, from, size);
    if (!cl->has_addresses)
        copy_with_buffers(cl, tw_place_resolve(to), tw_place_resolve(from), size);
    else
        MUST(cl, clEnqueueSVMMemcpy, cl->queue, CL_FALSE, address_of(to), address_of(from), size, 0, NULL,
             NULL);
}

void tw_cl_fill(tw_device *device, tw_place to, uint64_t size, uint32_t word)
{
    tw_cl_device *cl = tw_cl(device);
    if (!cl->has_addresses)
        MUST(cl, clEnqueueFillBuffer, cl->queue, cl->pool, &word, sizeof word, tw_place_resolve(to).offset,
             size, 0, NULL, NULL);
    else
        MUST(cl, clEnqueueSVMMemFill, cl->queue, address_of(to), &word, sizeof word, size, 0, NULL, NULL);
}

// NULL after a fault.
static cl_event add_marker(tw_cl_device *cl)
{
    cl_event event;
    return MUST(cl, clEnqueueMarkerWithWaitList, cl->queue, 0, NULL, &event) ? event : NULL;
}

void tw_cl_timestamp(tw_device *device, uint32_t index)
{
    tw_cl(device)->timestamps[index] = add_marker(tw_cl(device));
}

void tw_cl_submit(tw_device *device, uint64_t serial, const uint64_t after[TW_LANES], bool is_closed)
{
    (void)after;
    (void)is_closed;
    tw_cl_device *cl = tw_cl(device);
    cl->ends[serial % TW_BATCHES] = add_marker(cl);
    cl->submitted = serial;
    cl->news_ns = tw_now();
    MUST(cl, clFlush, cl->queue);
}

// False while the batch runs.
static bool retire_oldest(tw_cl_device *cl)
{
    cl_event end = cl->ends[(cl->finished + 1) % TW_BATCHES];
    cl_int status = CL_COMPLETE;
    if (end) {
        cl_int result = clGetEventInfo(end, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
        status = result ? result : status;
        if (status > CL_COMPLETE)
            return false;
        clReleaseEvent(end);
    }
    if (status < 0)
        tw_device_fault(
            &cl->base, TW_ILLEGAL_ADDRESS,
            "the device stopped with OpenCL error %d: most likely a kernel used an illegal address", status);
    if (status < 0 || !end)
        clFinish(cl->queue);
    cl->finished++;
    cl->news_ns = tw_now();
    return true;
}

// OpenCL has no wait with a time limit. Naps in proportion to the wait so far add a small share to it.
uint64_t tw_cl_finished(tw_device *device, uint64_t wanted, uint64_t wait_ns)
{
    tw_cl_device *cl = tw_cl(device);
    for (uint64_t start = tw_now();;) {
        while (cl->finished < cl->submitted && retire_oldest(cl)) {
        }
        uint64_t now = tw_now();
        if (cl->finished >= wanted || now - start >= wait_ns)
            return cl->finished;
        uint64_t nap = TW_MIN(TW_MAX((now - cl->news_ns) / 16, SHORTEST_NAP), LONGEST_NAP);
        nanosleep(&(struct timespec){.tv_nsec = (long)TW_MIN(nap, wait_ns - (now - start))}, NULL);
    }
}

uint64_t tw_cl_read_timestamp(tw_device *device, uint32_t index)
{
    tw_cl_device *cl = tw_cl(device);
    cl_event marker = cl->timestamps[index];
    cl_ulong nanoseconds = 0;
    if (!marker)
        return 0;
    // A driver may report a later command complete a moment before this one.
    if (MUST(cl, clWaitForEvents, 1, &marker))
        MUST(cl, clGetEventProfilingInfo, marker, CL_PROFILING_COMMAND_END, sizeof nanoseconds, &nanoseconds,
             NULL);
    clReleaseEvent(marker);
    return nanoseconds;
}
