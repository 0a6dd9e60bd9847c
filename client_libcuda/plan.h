// A graph put in order for launching. Runs of kernels, copies and memsets become recordings in the worker,
// each replayed by one command. Whatever needs the host stands between them.
#ifndef TW_CLIENT_LIBCUDA_PLAN_H
#define TW_CLIENT_LIBCUDA_PLAN_H

#include "client_libcuda/graph.h"

// Goes `distance` steps on: always when there is no word, or else if the word's equalling the value is
// `on_equal`.
typedef struct tw_jump {
    uint64_t word;
    uint32_t value;
    bool on_equal;
    ptrdiff_t distance;
} tw_jump;

// A recording, an action, or with neither a jump. Conditional nodes are made of jumps and recordings.
typedef struct tw_plan_step {
    tw_handle *recording;
    const tw_action *action; // in the graph
    tw_jump jump;
    size_t span; // in the first step of a conditional node: how many it has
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
CUresult tw_replay(CUstream stream, const tw_handle *recording);
// Queues the conditional node that begins with this step, in a real stream.
CUresult tw_plan_branch(const tw_plan_step *first, CUstream stream);
// `context` is NULL when it has ended, and its recordings with it.
void tw_plan_free(tw_plan *plan, CUcontext context);

#endif
