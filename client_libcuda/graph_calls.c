// The entry points that capture a stream or launch a graph. Compiled once for each kind of default stream.
#include "client_libcuda/capture.h"
#include "client_libcuda/executable.h"

TW_STREAM_CALL(cuGraphLaunch, CUgraphExec executable, CUstream stream)
{
    return tw_executable_launch(executable, TW_OR_DEFAULT(stream));
}

TW_STREAM_CALL(cuGraphUpload, CUgraphExec executable, CUstream stream)
{
    return tw_executable_upload(executable, TW_OR_DEFAULT(stream));
}

// Instantiating always uploads.
TW_STREAM_CALL(cuGraphInstantiateWithParams, CUgraphExec *executable, CUgraph graph,
               CUDA_GRAPH_INSTANTIATE_PARAMS *wishes)
{
    TW_REQUIRE(wishes);
    CUresult result = cuGraphInstantiateWithFlags(
        executable, graph, wishes->flags & ~(cuuint64_t)CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD);
    wishes->hErrNode_out = NULL;
    wishes->result_out = result ? CUDA_GRAPH_INSTANTIATE_ERROR : CUDA_GRAPH_INSTANTIATE_SUCCESS;
    return result;
}

TW_STREAM_CALL(cuStreamBeginCapture, CUstream stream)
{
    return tw_capture_begin(TW_OR_DEFAULT(stream), NULL, NULL, NULL, 0, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

TW_STREAM_CALL(cuStreamBeginCapture_v2, CUstream stream, CUstreamCaptureMode mode)
{
    return tw_capture_begin(TW_OR_DEFAULT(stream), NULL, NULL, NULL, 0, mode);
}

TW_STREAM_CALL(cuStreamBeginCaptureToGraph, CUstream stream, CUgraph graph, const CUgraphNode *before,
               const CUgraphEdgeData *data, size_t count, CUstreamCaptureMode mode)
{
    TW_REQUIRE(graph);
    return tw_capture_begin(TW_OR_DEFAULT(stream), graph, before, data, count, mode);
}

TW_STREAM_CALL(cuStreamEndCapture, CUstream stream, CUgraph *graph)
{
    return tw_capture_end(TW_OR_DEFAULT(stream), graph);
}

TW_STREAM_CALL(cuStreamIsCapturing, CUstream stream, CUstreamCaptureStatus *status)
{
    return tw_capture_info(TW_OR_DEFAULT(stream), status, NULL, NULL, NULL, NULL, NULL);
}

TW_STREAM_CALL(cuStreamGetCaptureInfo, CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id)
{
    return tw_capture_info(TW_OR_DEFAULT(stream), status, id, NULL, NULL, NULL, NULL);
}

TW_STREAM_CALL(cuStreamGetCaptureInfo_v2, CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
               CUgraph *graph, const CUgraphNode **nodes, size_t *count)
{
    return tw_capture_info(TW_OR_DEFAULT(stream), status, id, graph, nodes, NULL, count);
}

TW_STREAM_CALL(cuStreamGetCaptureInfo_v3, CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
               CUgraph *graph, const CUgraphNode **nodes, const CUgraphEdgeData **edges, size_t *count)
{
    return tw_capture_info(TW_OR_DEFAULT(stream), status, id, graph, nodes, edges, count);
}

TW_STREAM_CALL(cuStreamUpdateCaptureDependencies, CUstream stream, CUgraphNode *nodes, size_t count,
               unsigned flags)
{
    return tw_capture_follow(TW_OR_DEFAULT(stream), nodes, NULL, count, flags);
}

TW_STREAM_CALL(cuStreamUpdateCaptureDependencies_v2, CUstream stream, CUgraphNode *nodes,
               const CUgraphEdgeData *edges, size_t count, unsigned flags)
{
    return tw_capture_follow(TW_OR_DEFAULT(stream), nodes, edges, count, flags);
}
