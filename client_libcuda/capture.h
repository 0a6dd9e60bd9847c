// Stream capture: while a stream is captured, its work becomes nodes of a graph.
#ifndef TW_CLIENT_LIBCUDA_CAPTURE_H
#define TW_CLIENT_LIBCUDA_CAPTURE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "client_libcuda/call.h"

// A stream's or an event's place in a capture. It means nothing once the capture with that id has ended.
typedef struct tw_captured {
    _Atomic uint64_t id;
    struct tw_frontier *frontier;
} tw_captured;

// How many are in progress. While there is none, nothing else here need be called.
extern _Atomic unsigned tw_capture_count;

// These take any stream handle but NULL.
bool tw_is_in_capture(CUstream stream);
// `config` gives a kernel's attributes, and may be NULL. An allocation's pointer is put into `given`.
CUresult tw_capture_node(CUstream stream, CUgraphNodeParams *given, const CUlaunchConfig *config);
// With a NULL graph, the capture makes its own.
CUresult tw_capture_begin(CUstream stream, CUgraph graph, const CUgraphNode *before,
                          const CUgraphEdgeData *data, size_t count, CUstreamCaptureMode mode);
CUresult tw_capture_end(CUstream stream, CUgraph *graph);
// All but `status` may be NULL.
CUresult tw_capture_info(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                         const CUgraphNode **before, const CUgraphEdgeData **data, size_t *count);
CUresult tw_capture_follow(CUstream stream, const CUgraphNode *before, const CUgraphEdgeData *data,
                           size_t count, unsigned flags);

// Returns from the calling function with a new node, if the stream is being captured.
#define TW_CAPTURE(stream, kind, ...)                                                                \
    do {                                                                                             \
        if (tw_capture_count && tw_is_in_capture(stream))                                            \
            return tw_capture_node(                                                                  \
                stream, &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_##kind, __VA_ARGS__}, NULL); \
    } while (0)

// These take a real stream. `*handled` tells whether a capture was concerned, and the call is done.
CUresult tw_capture_record(CUevent event, CUstream stream, bool *handled);
CUresult tw_capture_wait(CUstream stream, CUevent event, bool *handled);

// Each of these fails, and spoils the captures concerned, when CUDA forbids the use during a capture.

// Work or a wait that no node can stand for.
CUresult tw_capture_refuse(CUstream stream);
CUresult tw_capture_refuse_event(CUevent event);
// A wait for the whole context.
CUresult tw_capture_refuse_context(CUcontext context);
// A call such as cuMemAlloc, which a replay would not repeat.
CUresult tw_capture_refuse_unsafe(void);

void tw_captures_drop(CUcontext context);
// Ends the capture that a stream began, when the stream is destroyed.
void tw_capture_abandon(CUstream stream);

#endif
