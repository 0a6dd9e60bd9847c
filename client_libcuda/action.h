// What a graph's node does, apart from its place in the graph.
#ifndef TW_CLIENT_LIBCUDA_ACTION_H
#define TW_CLIENT_LIBCUDA_ACTION_H

#include "client_libcuda/loan.h"

// All zeros holds nothing.
typedef struct tw_action {
    CUgraphNodeParams is; // what it points to, a child graph included, is the action's own
    CUcontext context;    // of a kernel, a memset or an allocation
    void *owned;
    size_t owned_bytes, pointer_count; // it begins with that many pointers into itself
    tw_loan *loan;
    CUlaunchAttribute *attributes;
    unsigned attribute_count;
} tw_action;

// Checks the parameters and copies them. `context` serves where they name none, and may be NULL.
CUresult tw_action_make(tw_action *action, const CUgraphNodeParams *given, CUcontext context);
CUresult tw_action_copy(tw_action *action, const tw_action *original);
void tw_action_free(tw_action *action);
// Its child graph, or a conditional node's bodies.
CUgraph const *tw_action_graphs(const tw_action *action, size_t *count);
CUlaunchAttributeValue tw_action_attribute(const tw_action *action, CUlaunchAttributeID id);
CUresult tw_action_set_attribute(tw_action *action, const CUlaunchAttribute *attribute);
// Gives an action new parameters of its type, and keeps its attributes. A failure changes nothing.
CUresult tw_action_change(tw_action *action, const CUgraphNodeParams *given);

// Does it in a stream, given by any handle but NULL. Not for other graphs, or allocating and freeing.
CUresult tw_action_run(const tw_action *action, CUstream stream);

#endif
