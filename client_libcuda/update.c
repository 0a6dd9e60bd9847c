// Pairs the nodes of two graphs as CUDA does: the last nodes in their order, and then each node's
// dependencies in the order of their edges.
#include <stdlib.h>

#include "client_libcuda/graph.h"

typedef struct matching {
    CUgraphExecUpdateResultInfo *info;
    CUgraphNode *partners; // by the old nodes' indices
    bool *is_taken;        // by the clone's
    CUgraphNode *unseen;   // old nodes that have a partner and are yet to be compared with it
    size_t unseen_count;
} matching;

static CUresult refuse(const matching *m, CUgraphExecUpdateResult why, CUgraphNode node, CUgraphNode from)
{
    *m->info = (CUgraphExecUpdateResultInfo){why, node ? node->original : NULL, from ? from->original : NULL};
    return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
}

static bool pair(matching *m, CUgraphNode old, CUgraphNode fresh)
{
    if (m->partners[old->index] || m->is_taken[fresh->index])
        return m->partners[old->index] == fresh;
    m->partners[old->index] = fresh;
    m->is_taken[fresh->index] = true;
    m->unseen[m->unseen_count++] = old;
    return true;
}

static bool is_cooperative(const tw_action *action)
{
    return tw_action_attribute(action, CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative;
}

static CUresult compare_actions(const matching *m, const tw_action *was, CUgraphNode fresh)
{
    const tw_action *is = &fresh->action;
    size_t old_count, count;
    CUgraph const *old_graphs = tw_action_graphs(was, &old_count), *graphs = tw_action_graphs(is, &count);
    if (was->is.type != is->is.type)
        return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, fresh, NULL);
    if (was->context != is->context || old_count != count ||
        (is->is.type == CU_GRAPH_NODE_TYPE_CONDITIONAL &&
         was->is.conditional.type != is->is.conditional.type))
        return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED, fresh, NULL);
    if (is_cooperative(was) != is_cooperative(is))
        return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED, fresh, NULL);
    for (size_t i = 0; i < count; i++)
        TW_TRY(tw_graph_match(graphs[i], old_graphs[i], m->info));
    return CUDA_SUCCESS;
}

static CUresult compare(matching *m, CUgraphNode old)
{
    CUgraphNode fresh = m->partners[old->index];
    if (old->before.count != fresh->before.count)
        return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, fresh, NULL);
    const tw_dependency *is = TAILQ_FIRST(&fresh->before.all);
    tw_each_dependency (was, old, before) {
        if (!pair(m, was->from, is->from))
            return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, fresh, is->from);
        is = TAILQ_NEXT(is, in_before);
    }
    return compare_actions(m, &old->action, fresh);
}

// The first node from this one on that nothing follows, or NULL.
static CUgraphNode first_exit(CUgraphNode node)
{
    while (node && node->after.count)
        node = TAILQ_NEXT(node, link);
    return node;
}

static CUresult match(matching *m, CUgraph fresh, CUgraph old)
{
    if (old->node_count != fresh->node_count)
        return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, NULL, NULL);
    for (CUgraphNode was = first_exit(TAILQ_FIRST(&old->nodes)), is = first_exit(TAILQ_FIRST(&fresh->nodes));
         was || is; was = first_exit(TAILQ_NEXT(was, link)), is = first_exit(TAILQ_NEXT(is, link))) {
        if (!was || !is || !pair(m, was, is))
            return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, is, NULL);
    }
    // The old graph has no cycle, so this reaches all its nodes.
    while (m->unseen_count)
        TW_TRY(compare(m, m->unseen[--m->unseen_count]));
    for (CUgraphNode was = TAILQ_FIRST(&old->nodes), is; was && (is = m->partners[was->index]);
         was = TAILQ_NEXT(was, link)) {
        TAILQ_REMOVE(&fresh->nodes, is, link);
        TAILQ_INSERT_TAIL(&fresh->nodes, is, link);
        is->origin = was->origin;
        is->is_disabled = was->is_disabled;
    }
    tw_graph_renumber(fresh);
    return CUDA_SUCCESS;
}

CUresult tw_graph_match(CUgraph clone, CUgraph old, CUgraphExecUpdateResultInfo *info)
{
    size_t room = old->node_count + 1;
    matching m = {info, calloc(room, sizeof(CUgraphNode)), calloc(room, sizeof(bool)),
                  calloc(room, sizeof(CUgraphNode)), 0};
    CUresult result = m.partners && m.is_taken && m.unseen ? match(&m, clone, old) : CUDA_ERROR_OUT_OF_MEMORY;
    free(m.partners);
    free(m.is_taken);
    free(m.unseen);
    return result;
}
