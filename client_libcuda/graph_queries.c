// The entry points that tell a graph's shape.
#include <stdio.h>

#include "client_libcuda/graph.h"

// An answer to one of the calls that count when given no array, and otherwise fill it and pad it with NULL.
typedef struct listing {
    CUgraphNode *nodes, *ends; // `ends` only for edges
    CUgraphEdgeData *data;
    size_t *count;
    size_t found;
    bool is_lossy;
} listing;

static void list(listing *answer, CUgraphNode node, CUgraphNode end, const CUgraphEdgeData *data)
{
    size_t i = answer->found++;
    if (!answer->nodes || i >= *answer->count)
        return;
    answer->nodes[i] = node;
    if (answer->ends)
        answer->ends[i] = end;
    if (answer->data)
        answer->data[i] = *data;
    else
        answer->is_lossy |= !tw_is_plain_edge(data);
}

static CUresult finish_listing(listing *answer)
{
    size_t found = answer->found;
    while (answer->nodes && answer->found < *answer->count)
        list(answer, NULL, NULL, &(CUgraphEdgeData){0});
    *answer->count = answer->nodes ? TW_MIN(found, *answer->count) : found;
    return answer->is_lossy ? CUDA_ERROR_LOSSY_QUERY : CUDA_SUCCESS;
}

static CUresult list_nodes(CUgraph graph, bool only_roots, listing answer)
{
    TW_TRY(tw_graph_check(graph));
    TW_REQUIRE(answer.count);
    tw_each_node (node, graph) {
        if (!only_roots || !node->before.count)
            list(&answer, node, NULL, &(CUgraphEdgeData){0});
    }
    return finish_listing(&answer);
}

static CUresult list_neighbours(CUgraphNode node, bool wants_earlier, listing answer)
{
    TW_TRY(tw_node_check(node));
    TW_REQUIRE(answer.count && (answer.nodes || !answer.data));
    if (wants_earlier) {
        tw_each_dependency (edge, node, before)
            list(&answer, edge->from, NULL, &edge->data);
    } else {
        tw_each_dependency (edge, node, after)
            list(&answer, edge->to, NULL, &edge->data);
    }
    return finish_listing(&answer);
}

TW_CALL(cuGraphGetNodes, CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    return list_nodes(graph, false, (listing){.nodes = nodes, .count = count});
}

TW_CALL(cuGraphGetRootNodes, CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    return list_nodes(graph, true, (listing){.nodes = nodes, .count = count});
}

TW_CALL(cuGraphNodeGetDependencies_v2, CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *data,
        size_t *count)
{
    return list_neighbours(node, true, (listing){.nodes = nodes, .data = data, .count = count});
}

TW_CALL(cuGraphNodeGetDependencies, CUgraphNode node, CUgraphNode *nodes, size_t *count)
{
    return cuGraphNodeGetDependencies_v2(node, nodes, NULL, count);
}

TW_CALL(cuGraphNodeGetDependentNodes_v2, CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *data,
        size_t *count)
{
    return list_neighbours(node, false, (listing){.nodes = nodes, .data = data, .count = count});
}

TW_CALL(cuGraphNodeGetDependentNodes, CUgraphNode node, CUgraphNode *nodes, size_t *count)
{
    return cuGraphNodeGetDependentNodes_v2(node, nodes, NULL, count);
}

TW_CALL(cuGraphGetEdges_v2, CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *data,
        size_t *count)
{
    TW_TRY(tw_graph_check(graph));
    TW_REQUIRE(count && !from == !to && (from || !data));
    listing answer = {.nodes = from, .ends = to, .data = data, .count = count};
    tw_each_node (node, graph) {
        tw_each_dependency (edge, node, after)
            list(&answer, node, edge->to, &edge->data);
    }
    return finish_listing(&answer);
}

TW_CALL(cuGraphGetEdges, CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count)
{
    return cuGraphGetEdges_v2(graph, from, to, NULL, count);
}

// The flags ask for details in a form that CUDA does not specify. Each node is printed with its type alone.
TW_CALL(cuGraphDebugDotPrint, CUgraph graph, const char *path, unsigned flags)
{
    static const char *const types[] = {"KERNEL",    "MEMCPY",     "MEMSET",       "HOST",       "GRAPH",
                                        "EMPTY",     "WAIT_EVENT", "EVENT_RECORD", "",           "",
                                        "MEM_ALLOC", "MEM_FREE",   "BATCH_MEM_OP", "CONDITIONAL"};
    (void)flags;
    TW_TRY(tw_graph_check(graph));
    TW_REQUIRE(path);
    FILE *file = fopen(path, "we");
    if (!file)
        return CUDA_ERROR_OPERATING_SYSTEM;
    fputs("digraph dot {\n", file);
    tw_graph_renumber(graph);
    tw_each_node (node, graph) {
        fprintf(file, "%zu [label=\"%zu %s\"];\n", node->index, node->index, types[node->action.is.type]);
        tw_each_dependency (edge, node, after)
            fprintf(file, "%zu -> %zu;\n", node->index, edge->to->index);
    }
    fputs("}\n", file);
    return ferror(file) | fclose(file) ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}
