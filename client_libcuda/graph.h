// Graphs as programs build them. As in CUDA, only one thread at a time may use a graph.
#ifndef TW_CLIENT_LIBCUDA_GRAPH_H
#define TW_CLIENT_LIBCUDA_GRAPH_H

#include "client_libcuda/action.h"
#include "client_libcuda/handle.h"
#include "common/linked.h"

enum {
    TW_MAX_GRAPH_DEPTH = 64
};

typedef struct tw_dependency {
    CUgraphNode from, to;
    CUgraphEdgeData data;
    TAILQ_ENTRY(tw_dependency) in_before, in_after; // of `to`, and of `from`
} tw_dependency;

// Oldest first.
typedef struct tw_dependencies {
    TAILQ_HEAD(, tw_dependency) all;
    size_t count;
} tw_dependencies;

// The body must not remove the item. `side` is `before` or `after`.
#define tw_each_dependency(item, node, side) \
    for (tw_dependency *item = TAILQ_FIRST(&(node)->side.all); item; item = TAILQ_NEXT(item, in_##side))
#define tw_each_node(node, graph) tw_each_linked (struct CUgraphNode_st, node, &(graph)->nodes)

struct CUgraphNode_st {
    tw_handle handle;
    CUgraph graph;
    uint64_t serial;
    uint64_t origin;      // the serial of the node that it is a clone of, or its own
    CUgraphNode original; // that node, for as long as the call that cloned it lasts
    size_t index;         // in its graph, until a node is destroyed; tw_graph_renumber mends that
    bool is_disabled;
    tw_dependencies before, after;
    tw_action action;
    TAILQ_ENTRY(CUgraphNode_st) link;
};

// A conditional handle is the pointer of its loan, where kernels store the value.
typedef struct tw_condition {
    tw_loan *loan;
    unsigned value; // at the start of each launch
} tw_condition;

struct CUgraph_st {
    tw_handle handle;
    bool is_child, is_in_capture;       // either keeps the program from destroying it
    bool is_orphaned;                   // its parent has gone, and it ends with its capture
    bool is_body;                       // of a conditional node
    TAILQ_HEAD(, CUgraphNode_st) nodes; // oldest first
    size_t node_count;
    void *origins;               // a search tree of the nodes that are clones, once one was looked for
    void *memory_nodes;          // a search tree of those that allocate or free
    bool has_memory;             // here or in a child, so that nothing can be removed
    CUgraph instance, source;    // an executable graph's clone and its original, if they own addresses
    struct tw_holding *holdings; // of user objects
    tw_condition *conditions;
    size_t condition_count;
};

CUresult tw_graph_check(CUgraph graph);
CUresult tw_node_check(CUgraphNode node);
TW_EXPORT CUresult cuGraphCreate(CUgraph *graph, unsigned flags);
CUresult tw_graph_clone(CUgraph original, CUgraph *clone);
void tw_graph_free(CUgraph graph);
void tw_graph_renumber(CUgraph graph);
// The first node, in the graph or those within it, for which `test` is true, or NULL.
CUgraphNode tw_graph_search(CUgraph graph, bool test(CUgraphNode node, const void *data), const void *data);
// Whether it has memory or conditional handles, which two graphs cannot both own.
bool tw_graph_owns_addresses(CUgraph graph);
// How many levels of graphs it has within it.
unsigned tw_graph_depth(CUgraph graph);
// The clone of a node, in the graph or those within it.
CUresult tw_graph_find(CUgraph graph, CUgraphNode original, CUgraphNode *found);
// Checks that the nodes are the graph's.
CUresult tw_graph_has(CUgraph graph, const CUgraphNode *nodes, size_t count);
// Takes the action over, also when it fails. `data` may be NULL.
CUresult tw_graph_add(CUgraph graph, tw_action *action, const CUgraphNode *before,
                      const CUgraphEdgeData *data, size_t count, CUgraphNode *added);
bool tw_is_plain_edge(const CUgraphEdgeData *data);

// update.c: puts a fresh clone's nodes in the order of those of `old` that they stand for, and lets them
// answer to the same originals. When they differ, `info` tells how.
CUresult tw_graph_match(CUgraph clone, CUgraph old, CUgraphExecUpdateResultInfo *info);

// user_object.c
CUresult tw_holdings_copy(CUgraph graph, CUgraph original);
void tw_holdings_free(CUgraph graph);

#endif
