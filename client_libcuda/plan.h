// A graph put in order for launching. Runs of kernels, copies and memsets become recordings in the worker,
// each replayed by one command. Whatever needs the host stands between them.
#ifndef TW_CLIENT_LIBCUDA_PLAN_H
#define TW_CLIENT_LIBCUDA_PLAN_H

#include "client_libcuda/graph.h"

// One of the two is set.
typedef struct tw_plan_step {
    tw_handle *recording;
    const tw_action *action; // in the graph
} tw_plan_step;

// All zeros is empty.
typedef struct tw_plan {
    tw_plan_step *steps;
    size_t count, room;
} tw_plan;

// The context was entered. The plan lasts until the graph changes, and must be freed after a failure too.
CUresult tw_plan_make(tw_plan *plan, CUgraph graph, CUcontext context);
// What tw_submit does for a stream that records.
CUresult tw_record(CUstream recorder, Tw__Command *command, const void *bulk, size_t size);
// `context` is NULL when it has ended, and its recordings with it.
void tw_plan_free(tw_plan *plan, CUcontext context);

#endif
