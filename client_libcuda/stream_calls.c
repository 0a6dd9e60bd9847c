// The other entry points that take a stream. Compiled once for each kind of default stream.
#include "client_libcuda/context.h"
#include "client_libcuda/launch.h"

// Replaces NULL by this build's default stream first.
#define ENTER(context, stream)      \
    stream = TW_OR_DEFAULT(stream); \
    TW_ENTER_STREAM(context, stream)

TW_STREAM_CALL(cuLaunchKernel, CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
               unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
               void **parameters, void **extra)
{
    CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x, block_y,
                             block_z, shared_bytes, stream, NULL,    0};
    return tw_launch(&config, TW_OR_DEFAULT(stream), function, parameters, extra);
}

TW_STREAM_CALL(cuLaunchCooperativeKernel, CUfunction function, unsigned grid_x, unsigned grid_y,
               unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
               CUstream stream, void **parameters)
{
    CUlaunchAttribute attribute = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {.cooperative = 1}};
    CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x,    block_y,
                             block_z, shared_bytes, stream, &attribute, 1};
    return tw_launch(&config, TW_OR_DEFAULT(stream), function, parameters, NULL);
}

TW_STREAM_CALL(cuLaunchKernelEx, const CUlaunchConfig *config, CUfunction function, void **parameters,
               void **extra)
{
    TW_REQUIRE(config);
    return tw_launch(config, TW_OR_DEFAULT(config->hStream), function, parameters, extra);
}

TW_STREAM_CALL(cuLaunchHostFunc, CUstream stream, CUhostFn function, void *user)
{
    TW_CAPTURE(TW_OR_DEFAULT(stream), HOST, .host = {function, user});
    return tw_callback_add(TW_OR_DEFAULT(stream), (tw_callback){.function = function, .user = user});
}

TW_STREAM_CALL(cuStreamAddCallback, CUstream stream, CUstreamCallback function, void *user, unsigned flags)
{
    TW_REQUIRE(!flags);
    return tw_callback_add(TW_OR_DEFAULT(stream),
                           (tw_callback){.with_status = function, .given_stream = stream, .user = user});
}

TW_STREAM_CALL(cuStreamQuery, CUstream stream)
{
    ENTER(context, stream);
    return tw_stream_query(stream);
}

TW_STREAM_CALL(cuStreamSynchronize, CUstream stream)
{
    ENTER(context, stream);
    return tw_stream_finish(stream);
}

// The one flag of each of these matters only in a capture, where it asks for a node.
TW_STREAM_CALL(cuStreamWaitEvent, CUstream stream, CUevent event, unsigned flags)
{
    TW_REQUIRE(flags <= 1);
    if (flags)
        TW_CAPTURE(TW_OR_DEFAULT(stream), WAIT_EVENT, .event = event);
    return tw_stream_wait_event(TW_OR_DEFAULT(stream), event);
}

TW_STREAM_CALL(cuEventRecordWithFlags, CUevent event, CUstream stream, unsigned flags)
{
    TW_REQUIRE(flags <= 1);
    if (flags)
        TW_CAPTURE(TW_OR_DEFAULT(stream), EVENT_RECORD, .event = event);
    return tw_event_record(event, TW_OR_DEFAULT(stream));
}

TW_STREAM_CALL(cuEventRecord, CUevent event, CUstream stream)
{
    return tw_event_record(event, TW_OR_DEFAULT(stream));
}

// A call that stores one fact about a stream.
#define GETTER(name, type, value)                       \
    TW_STREAM_CALL(name, CUstream stream, type *result) \
    {                                                   \
        ENTER(context, stream);                         \
        TW_REQUIRE(result);                             \
        *result = value;                                \
        return CUDA_SUCCESS;                            \
    }

GETTER(cuStreamGetFlags, unsigned, stream->flags)
GETTER(cuStreamGetPriority, int, stream->priority)
GETTER(cuStreamGetId, unsigned long long, stream->serial)
GETTER(cuStreamGetDevice, CUdevice, context->device)
GETTER(cuStreamGetCtx, CUcontext, context)

TW_STREAM_CALL(cuStreamGetAttribute, CUstream stream, CUstreamAttrID id, CUstreamAttrValue *value)
{
    return tw_stream_get_attribute(TW_OR_DEFAULT(stream), id, value);
}

TW_STREAM_CALL(cuStreamSetAttribute, CUstream stream, CUstreamAttrID id, const CUstreamAttrValue *value)
{
    return tw_stream_set_attribute(TW_OR_DEFAULT(stream), id, value);
}

TW_STREAM_CALL(cuStreamCopyAttributes, CUstream to, CUstream from)
{
    return tw_stream_copy_attributes(TW_OR_DEFAULT(to), TW_OR_DEFAULT(from));
}

TW_STREAM_CALL(cuStreamGetCtx_v2, CUstream stream, CUcontext *result, CUgreenCtx *green)
{
    ENTER(context, stream);
    if (result)
        *result = context;
    if (green)
        *green = NULL;
    return CUDA_SUCCESS;
}
