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
    for (size_t i = 0; i < old->before.count; i++) {
        if (!pair(m, old->before.at[i], fresh->before.at[i]))
            return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, fresh, fresh->before.at[i]);
    }
    return compare_actions(m, &old->action, fresh);
}

// The next node from `*at` on that nothing follows, or NULL.
static CUgraphNode next_exit(const tw_nodes *nodes, size_t *at)
{
    while (*at < nodes->count && nodes->at[*at]->after.count)
        ++*at;
    return *at < nodes->count ? nodes->at[(*at)++] : NULL;
}

static CUresult match(matching *m, tw_nodes *fresh, const tw_nodes *old)
{
    if (old->count != fresh->count)
        return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, NULL, NULL);
    for (size_t i = 0, j = 0; i < old->count || j < fresh->count;) {
        CUgraphNode was = next_exit(old, &i), is = next_exit(fresh, &j);
        if (!was != !is || (was && !pair(m, was, is)))
            return refuse(m, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, is, NULL);
    }
    // The old graph has no cycle, so this reaches all its nodes.
    while (m->unseen_count)
        TW_TRY(compare(m, m->unseen[--m->unseen_count]));
    for (size_t i = 0; i < old->count && m->partners[i]; i++) {
        CUgraphNode node = fresh->at[i] = m->partners[i];
        node->index = i;
        node->origin = old->at[i]->origin;
        node->is_disabled = old->at[i]->is_disabled;
    }
    return CUDA_SUCCESS;
}

CUresult tw_graph_match(CUgraph clone, CUgraph old, CUgraphExecUpdateResultInfo *info)
{
    size_t room = old->nodes.count + 1;
    matching m = {info, calloc(room, sizeof(CUgraphNode)), calloc(room, sizeof(bool)),
                  calloc(room, sizeof(CUgraphNode)), 0};
    CUresult result = m.partners && m.is_taken && m.unseen ? match(&m, &clone->nodes, &old->nodes)
                                                           : CUDA_ERROR_OUT_OF_MEMORY;
    free(m.partners);
    free(m.is_taken);
    free(m.unseen);
    return result;
}
