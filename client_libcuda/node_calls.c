// The entry points that add, read and change nodes. Those for one type are the general ones in disguise.
#include <string.h>

#include "client_libcuda/attribute.h"
#include "client_libcuda/executable.h"
#include "client_libcuda/graph.h"

static bool holds_graph(CUgraphNode node, const void *graph)
{
    size_t count;
    CUgraph const *inner = tw_action_graphs(&node->action, &count);
    while (count && inner[count - 1] != graph)
        count--;
    return count;
}

static CUresult check_child(CUgraph parent, CUgraph child, bool is_moved)
{
    TW_TRY(tw_graph_check(child));
    if (!is_moved)
        return tw_graph_owns_addresses(child) ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
    TW_REQUIRE(!child->is_in_capture && child != parent);
    return child->is_child || tw_graph_search(child, holds_graph, parent) ? CUDA_ERROR_NOT_SUPPORTED
                                                                          : CUDA_SUCCESS;
}

TW_CALL(cuGraphAddNode_v2, CUgraphNode *node, CUgraph graph, const CUgraphNode *before,
        const CUgraphEdgeData *data, size_t count, CUgraphNodeParams *given)
{
    TW_TRY(tw_graph_check(graph));
    TW_REQUIRE(node && given);
    bool is_graph = given->type == CU_GRAPH_NODE_TYPE_GRAPH;
    bool is_moved = is_graph && given->graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
    if (is_graph)
        TW_TRY(check_child(graph, given->graph.graph, is_moved));
    tw_action action;
    TW_TRY(tw_action_make(&action, given, NULL));
    TW_TRY(tw_graph_add(graph, &action, before, data, count, node));
    if (given->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        given->alloc.dptr = action.is.alloc.dptr;
    if (given->type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
        given->conditional.phGraph_out = action.is.conditional.phGraph_out;
    // A graph that was moved in keeps its handle.
    if (is_moved) {
        tw_graph_free(action.is.graph.graph);
        (*node)->action.is.graph.graph = given->graph.graph;
        given->graph.graph->is_child = true;
        graph->has_memory |= given->graph.graph->has_memory;
    }
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphAddNode, CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count,
        CUgraphNodeParams *given)
{
    return cuGraphAddNode_v2(node, graph, before, NULL, count, given);
}

TW_CALL(cuGraphNodeSetParams, CUgraphNode node, CUgraphNodeParams *given)
{
    TW_TRY(tw_node_check(node));
    if (given && given->type == CU_GRAPH_NODE_TYPE_GRAPH)
        TW_TRY(check_child(node->graph, given->graph.graph, false));
    return tw_action_change(&node->action, given);
}

TW_CALL(cuGraphExecNodeSetParams, CUgraphExec executable, CUgraphNode node, CUgraphNodeParams *given)
{
    return tw_executable_change(executable, node, given);
}

TW_CALL(cuGraphNodeGetType, CUgraphNode node, CUgraphNodeType *type)
{
    TW_TRY(tw_node_check(node));
    TW_REQUIRE(type);
    *type = node->action.is.type;
    return CUDA_SUCCESS;
}

static CUresult check_type(CUgraphNode node, CUgraphNodeType type, const void *argument)
{
    TW_TRY(tw_node_check(node));
    return argument && node->action.is.type == type ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult take(void *member, const void *given, size_t size)
{
    TW_REQUIRE(given);
    memcpy(member, given, size);
    return CUDA_SUCCESS;
}

// An older version's structure is the start of the member.
#define GENERAL(kind, member, pointer)                               \
    CUgraphNodeParams general = {.type = CU_GRAPH_NODE_TYPE_##kind}; \
    _Static_assert(sizeof *(pointer) <= sizeof general.member, "");  \
    TW_TRY(take(&general.member, pointer, sizeof *(pointer)))

#define PLACE CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count

// The arguments after `pointer` are the call's own, after those that all such calls have.
#define ADD(name, kind, member, pointer, ...)                        \
    TW_CALL(name, PLACE, __VA_ARGS__)                                \
    {                                                                \
        GENERAL(kind, member, pointer);                              \
        return cuGraphAddNode(node, graph, before, count, &general); \
    }
#define SET(name, kind, member, pointer, ...)        \
    TW_CALL(name, CUgraphNode node, __VA_ARGS__)     \
    {                                                \
        GENERAL(kind, member, pointer);              \
        return cuGraphNodeSetParams(node, &general); \
    }
#define CHANGE(name, kind, member, pointer, ...)                         \
    TW_CALL(name, CUgraphExec executable, CUgraphNode node, __VA_ARGS__) \
    {                                                                    \
        GENERAL(kind, member, pointer);                                  \
        return tw_executable_change(executable, node, &general);         \
    }
#define GET(name, kind, member, type)                                \
    TW_CALL(name, CUgraphNode node, type *result)                    \
    {                                                                \
        TW_TRY(check_type(node, CU_GRAPH_NODE_TYPE_##kind, result)); \
        memcpy(result, &node->action.is.member, sizeof(type));       \
        return CUDA_SUCCESS;                                         \
    }
#define ALL_FOUR(noun, suffix, kind, member, type)                                           \
    ADD(cuGraphAdd##noun##Node##suffix, kind, member, given, const type *given)              \
    SET(cuGraph##noun##NodeSetParams##suffix, kind, member, given, const type *given)        \
    CHANGE(cuGraphExec##noun##NodeSetParams##suffix, kind, member, given, const type *given) \
    GET(cuGraph##noun##NodeGetParams##suffix, kind, member, type)
// A pointer tells its own context.
#define WITH_CONTEXT(noun, kind, member, type)                                                    \
    ADD(cuGraphAdd##noun##Node, kind, member, given, const type *given, CUcontext context UNUSED) \
    SET(cuGraph##noun##NodeSetParams, kind, member, given, const type *given)                     \
    CHANGE(cuGraphExec##noun##NodeSetParams, kind, member, given, const type *given,              \
           CUcontext context UNUSED)                                                              \
    GET(cuGraph##noun##NodeGetParams, kind, member, type)
#define UNUSED __attribute__((unused))
#define WITH_EVENT(noun, kind)                                                  \
    ADD(cuGraphAdd##noun##Node, kind, event, &event, CUevent event)             \
    SET(cuGraph##noun##NodeSetEvent, kind, event, &event, CUevent event)        \
    CHANGE(cuGraphExec##noun##NodeSetEvent, kind, event, &event, CUevent event) \
    GET(cuGraph##noun##NodeGetEvent, kind, event, CUevent)

// clang-format off
ALL_FOUR(Kernel, , KERNEL, kernel, CUDA_KERNEL_NODE_PARAMS_v1)
ALL_FOUR(Kernel, _v2, KERNEL, kernel, CUDA_KERNEL_NODE_PARAMS)
ALL_FOUR(Host, , HOST, host, CUDA_HOST_NODE_PARAMS)
ALL_FOUR(BatchMemOp, , BATCH_MEM_OP, memOp, CUDA_BATCH_MEM_OP_NODE_PARAMS)
WITH_CONTEXT(Memcpy, MEMCPY, memcpy.copyParams, CUDA_MEMCPY3D)
WITH_CONTEXT(Memset, MEMSET, memset.rows, CUDA_MEMSET_NODE_PARAMS)
WITH_EVENT(EventRecord, EVENT_RECORD)
WITH_EVENT(EventWait, WAIT_EVENT)
ADD(cuGraphAddChildGraphNode, GRAPH, graph.graph, &child, CUgraph child)
CHANGE(cuGraphExecChildGraphNodeSetParams, GRAPH, graph.graph, &child, CUgraph child)
GET(cuGraphChildGraphNodeGetGraph, GRAPH, graph.graph, CUgraph)
ADD(cuGraphAddMemFreeNode, MEM_FREE, free, &pointer, CUdeviceptr pointer)
GET(cuGraphMemFreeNodeGetParams, MEM_FREE, free, CUdeviceptr)
GET(cuGraphMemAllocNodeGetParams, MEM_ALLOC, alloc, CUDA_MEM_ALLOC_NODE_PARAMS)
// clang-format on

TW_CALL(cuGraphAddEmptyNode, PLACE)
{
    return cuGraphAddNode(node, graph, before, count, &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_EMPTY});
}

TW_CALL(cuGraphAddMemAllocNode, PLACE, CUDA_MEM_ALLOC_NODE_PARAMS *given)
{
    GENERAL(MEM_ALLOC, alloc, given);
    TW_TRY(cuGraphAddNode(node, graph, before, count, &general));
    given->dptr = general.alloc.dptr;
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphKernelNodeSetAttribute, CUgraphNode node, CUkernelNodeAttrID id,
        const CUkernelNodeAttrValue *value)
{
    TW_TRY(check_type(node, CU_GRAPH_NODE_TYPE_KERNEL, value));
    return tw_action_set_attribute(&node->action, &(CUlaunchAttribute){id, *value});
}

// One that was never set is all zeros.
TW_CALL(cuGraphKernelNodeGetAttribute, CUgraphNode node, CUkernelNodeAttrID id, CUkernelNodeAttrValue *value)
{
    TW_TRY(check_type(node, CU_GRAPH_NODE_TYPE_KERNEL, value));
    TW_REQUIRE(tw_attribute_suits(id, TW_OF_NODE));
    *value = tw_action_attribute(&node->action, id);
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphKernelNodeCopyAttributes, CUgraphNode to, CUgraphNode from)
{
    TW_TRY(check_type(to, CU_GRAPH_NODE_TYPE_KERNEL, from));
    TW_TRY(check_type(from, CU_GRAPH_NODE_TYPE_KERNEL, to));
    if (to == from)
        return CUDA_SUCCESS;
    to->action.attribute_count = 0;
    for (unsigned i = 0; i < from->action.attribute_count; i++)
        TW_TRY(tw_action_set_attribute(&to->action, &from->action.attributes[i]));
    return CUDA_SUCCESS;
}
