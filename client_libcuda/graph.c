#include "client_libcuda/graph.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "client_libcuda/context.h"

CUresult tw_graph_check(CUgraph graph)
{
    TW_TRY(tw_ready());
    return tw_handle_is(graph, TW_GRAPH) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult tw_node_check(CUgraphNode node)
{
    TW_TRY(tw_ready());
    return tw_handle_is(node, TW_NODE) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult tw_graph_has(CUgraph graph, const CUgraphNode *nodes, size_t count)
{
    TW_TRY(tw_graph_check(graph));
    TW_REQUIRE(nodes || !count);
    for (size_t i = 0; i < count; i++)
        TW_REQUIRE(tw_handle_is(nodes[i], TW_NODE) && nodes[i]->graph == graph);
    return CUDA_SUCCESS;
}

bool tw_is_plain_edge(const CUgraphEdgeData *data)
{
    return !data->from_port && !data->to_port && !data->type;
}

static tw_dependency *find_dependency(CUgraphNode from, CUgraphNode to)
{
    bool forwards = from->after.count < to->before.count;
    tw_dependency *edge = TAILQ_FIRST(forwards ? &from->after.all : &to->before.all);
    while (edge && (edge->from != from || edge->to != to))
        edge = forwards ? TAILQ_NEXT(edge, in_after) : TAILQ_NEXT(edge, in_before);
    return edge;
}

// Every edge waits for its whole node, which is all that a special one could ask for.
static CUresult add_dependency(CUgraphNode from, CUgraphNode to, const CUgraphEdgeData *data)
{
    TW_REQUIRE(from != to && !find_dependency(from, to));
    tw_dependency *edge = malloc(sizeof *edge);
    if (!edge)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *edge = (tw_dependency){from, to, .data = data ? *data : (CUgraphEdgeData){0}};
    TAILQ_INSERT_TAIL(&from->after.all, edge, in_after);
    TAILQ_INSERT_TAIL(&to->before.all, edge, in_before);
    from->after.count++;
    to->before.count++;
    return CUDA_SUCCESS;
}

static void remove_dependency(tw_dependency *edge)
{
    TAILQ_REMOVE(&edge->from->after.all, edge, in_after);
    TAILQ_REMOVE(&edge->to->before.all, edge, in_before);
    edge->from->after.count--;
    edge->to->before.count--;
    free(edge);
}

static int compare_origins(const void *left, const void *right)
{
    const struct CUgraphNode_st *a = left, *b = right;
    return (a->origin > b->origin) - (a->origin < b->origin);
}

static void destroy_node(CUgraphNode node)
{
    for (tw_dependency *edge = TAILQ_FIRST(&node->before.all), *next; edge; edge = next) {
        next = TAILQ_NEXT(edge, in_before);
        remove_dependency(edge);
    }
    for (tw_dependency *edge = TAILQ_FIRST(&node->after.all), *next; edge; edge = next) {
        next = TAILQ_NEXT(edge, in_after);
        remove_dependency(edge);
    }
    tdelete(node, &node->graph->origins, compare_origins);
    TAILQ_REMOVE(&node->graph->nodes, node, link);
    node->graph->node_count--;
    tw_action_free(&node->action);
    tw_handle_free(node);
}

static CUresult add_node(CUgraph graph, tw_action *action, const CUgraphNode *before,
                         const CUgraphEdgeData *data, size_t count, CUgraphNode *added)
{
    CUgraphNode node = tw_handle_new(TW_NODE, sizeof *node, NULL);
    if (!node) {
        tw_action_free(action);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    node->graph = graph;
    node->serial = node->origin = tw_unique_number();
    node->index = graph->node_count++;
    node->action = *action;
    TAILQ_INIT(&node->before.all);
    TAILQ_INIT(&node->after.all);
    TAILQ_INSERT_TAIL(&graph->nodes, node, link);
    CUresult result = tw_graph_has(graph, before, count);
    for (size_t i = 0; !result && i < count; i++)
        result = add_dependency(before[i], node, data ? &data[i] : NULL);
    if (result)
        destroy_node(node);
    else
        *added = node;
    return result;
}

static void keep_node(void *node)
{
    (void)node;
}

static int compare_memory_nodes(const void *left, const void *right)
{
    const tw_action *a = &((const struct CUgraphNode_st *)left)->action,
                    *b = &((const struct CUgraphNode_st *)right)->action;
    return a->loan != b->loan ? (a->loan > b->loan) - (a->loan < b->loan) : (int)a->is.type - (int)b->is.type;
}

static bool has_memory_node(CUgraph graph, tw_loan *loan, CUgraphNodeType type)
{
    return tfind(&(struct CUgraphNode_st){.action = {.is.type = type, .loan = loan}}, &graph->memory_nodes,
                 compare_memory_nodes);
}

// An allocation is freed once by its own graph, or else at most once by each of any others.
static CUresult admit_memory_node(CUgraphNode node)
{
    CUgraph graph = node->graph;
    tw_loan *loan = node->action.loan;
    enum tw_freer freer = TW_NO_GRAPH;
    // Those of a body are refused when it is instantiated.
    if (graph->is_child && !graph->is_body)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (node->action.is.type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
        freer = has_memory_node(graph, loan, CU_GRAPH_NODE_TYPE_MEM_ALLOC) ? TW_OWN_GRAPH : TW_OTHER_GRAPHS;
        TW_REQUIRE((!loan->freed_in || loan->freed_in == freer) &&
                   !has_memory_node(graph, loan, CU_GRAPH_NODE_TYPE_MEM_FREE));
    }
    if (!tsearch(node, &graph->memory_nodes, compare_memory_nodes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    loan->freed_in = freer;
    graph->has_memory = true;
    return CUDA_SUCCESS;
}

CUresult tw_graph_add(CUgraph graph, tw_action *action, const CUgraphNode *before,
                      const CUgraphEdgeData *data, size_t count, CUgraphNode *added)
{
    CUgraphNode node;
    TW_TRY(add_node(graph, action, before, data, count, &node));
    CUresult result = action->loan ? admit_memory_node(node) : CUDA_SUCCESS;
    if (result)
        destroy_node(node);
    else
        *added = node;
    return result;
}

void tw_graph_renumber(CUgraph graph)
{
    size_t index = 0;
    tw_each_node (node, graph)
        node->index = index++;
}

TW_CALL(cuGraphCreate, CUgraph *graph, unsigned flags)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(graph && !flags);
    if (!(*graph = tw_handle_new(TW_GRAPH, sizeof **graph, NULL)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    TAILQ_INIT(&(*graph)->nodes);
    return CUDA_SUCCESS;
}

void tw_graph_free(CUgraph graph)
{
    graph->is_orphaned = graph->is_in_capture;
    if (graph->is_orphaned)
        return;
    tdestroy(graph->memory_nodes, keep_node);
    while (graph->node_count)
        destroy_node(TAILQ_FIRST(&graph->nodes));
    tw_holdings_free(graph);
    for (size_t i = 0; i < graph->condition_count; i++)
        tw_loan_unshare(graph->conditions[i].loan);
    free(graph->conditions);
    tw_handle_free(graph);
}

TW_CALL(cuGraphDestroy, CUgraph graph)
{
    TW_TRY(tw_graph_check(graph));
    TW_REQUIRE(!graph->is_child);
    if (graph->is_in_capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    tw_graph_free(graph);
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphDestroyNode, CUgraphNode node)
{
    TW_TRY(tw_node_check(node));
    // A capture may be about to add edges from it.
    if (node->graph->is_in_capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (node->graph->has_memory)
        return CUDA_ERROR_NOT_SUPPORTED;
    destroy_node(node);
    return CUDA_SUCCESS;
}

// Takes over a share of the loan, also when it fails.
static CUresult add_condition(CUgraph graph, tw_loan *loan, unsigned value)
{
    tw_condition *more = realloc(graph->conditions, (graph->condition_count + 1) * sizeof *more);
    if (!more) {
        tw_loan_unshare(loan);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    graph->conditions = more;
    more[graph->condition_count++] = (tw_condition){loan, value};
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphConditionalHandleCreate, CUgraphConditionalHandle *handle, CUgraph graph, CUcontext wanted,
        unsigned value, unsigned flags)
{
    TW_TRY(tw_graph_check(graph));
    TW_REQUIRE(handle && flags <= CU_GRAPH_COND_ASSIGN_DEFAULT);
    TW_ENTER(context, wanted);
    tw_loan *loan;
    TW_TRY(tw_loan_to_condition(context, &loan));
    *handle = loan->pointer;
    return add_condition(graph, loan, flags ? value : 0);
}

// `twins` has room for a clone of each node.
static CUresult fill_clone(CUgraph clone, CUgraph original, CUgraphNode *twins)
{
    tw_graph_renumber(original);
    tw_each_node (node, original) {
        tw_action action;
        TW_TRY(tw_action_copy(&action, &node->action));
        TW_TRY(add_node(clone, &action, NULL, NULL, 0, &twins[node->index]));
        twins[node->index]->origin = node->serial;
        twins[node->index]->original = node;
    }
    for (size_t i = 0; i < original->condition_count; i++)
        TW_TRY(
            add_condition(clone, tw_loan_share(original->conditions[i].loan), original->conditions[i].value));
    tw_each_node (node, original) {
        tw_each_dependency (edge, node, before)
            TW_TRY(add_dependency(twins[edge->from->index], twins[node->index], &edge->data));
    }
    return tw_holdings_copy(clone, original);
}

CUresult tw_graph_clone(CUgraph original, CUgraph *clone)
{
    CUgraph made;
    TW_TRY(cuGraphCreate(&made, 0));
    CUgraphNode *twins = calloc(original->node_count + 1, sizeof(CUgraphNode));
    CUresult result = twins ? fill_clone(made, original, twins) : CUDA_ERROR_OUT_OF_MEMORY;
    free(twins);
    if (result)
        tw_graph_free(made);
    else
        *clone = made;
    return result;
}

CUgraphNode tw_graph_search(CUgraph graph, bool test(CUgraphNode node, const void *data), const void *data)
{
    tw_each_node (node, graph) {
        size_t count;
        CUgraph const *inner = tw_action_graphs(&node->action, &count);
        CUgraphNode found = test(node, data) ? node : NULL;
        for (size_t i = 0; !found && i < count; i++)
            found = tw_graph_search(inner[i], test, data);
        if (found)
            return found;
    }
    return NULL;
}

static bool has_address(CUgraphNode node, const void *data)
{
    (void)data;
    return node->action.loan || node->action.is.type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
}

bool tw_graph_owns_addresses(CUgraph graph)
{
    return tw_graph_search(graph, has_address, NULL);
}

TW_CALL(cuGraphClone, CUgraph *clone, CUgraph original)
{
    TW_TRY(tw_graph_check(original));
    TW_REQUIRE(clone);
    return tw_graph_owns_addresses(original) ? CUDA_ERROR_NOT_SUPPORTED : tw_graph_clone(original, clone);
}

unsigned tw_graph_depth(CUgraph graph)
{
    unsigned depth = 0;
    tw_each_node (node, graph) {
        size_t count;
        CUgraph const *inner = tw_action_graphs(&node->action, &count);
        for (size_t i = 0; i < count; i++) {
            unsigned below = tw_graph_depth(inner[i]) + 1;
            depth = TW_MAX(depth, below);
        }
    }
    return depth;
}

static CUresult index_origins(CUgraph graph)
{
    tw_each_node (node, graph) {
        if (node->origin != node->serial && !tsearch(node, &graph->origins, compare_origins)) {
            tdestroy(graph->origins, keep_node);
            graph->origins = NULL;
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
    }
    return CUDA_SUCCESS;
}

// Leaves `found` alone if there is none.
static CUresult find_clone(CUgraph graph, const struct CUgraphNode_st *wanted, CUgraphNode *found)
{
    TW_TRY(graph->origins ? CUDA_SUCCESS : index_origins(graph));
    CUgraphNode *slot = tfind(wanted, &graph->origins, compare_origins);
    if (slot)
        *found = *slot;
    for (CUgraphNode node = TAILQ_FIRST(&graph->nodes); node && !*found; node = TAILQ_NEXT(node, link)) {
        size_t count;
        CUgraph const *inner = tw_action_graphs(&node->action, &count);
        for (size_t i = 0; !*found && i < count; i++)
            TW_TRY(find_clone(inner[i], wanted, found));
    }
    return CUDA_SUCCESS;
}

CUresult tw_graph_find(CUgraph graph, CUgraphNode original, CUgraphNode *found)
{
    TW_TRY(tw_node_check(original));
    TW_REQUIRE(found);
    *found = NULL;
    TW_TRY(find_clone(graph, &(struct CUgraphNode_st){.origin = original->serial}, found));
    return *found ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

TW_CALL(cuGraphNodeFindInClone, CUgraphNode *found, CUgraphNode original, CUgraph clone)
{
    TW_TRY(tw_graph_check(clone));
    return tw_graph_find(clone, original, found);
}

// As in CUDA, a cycle is found when the graph is instantiated.
TW_CALL(cuGraphAddDependencies_v2, CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
        const CUgraphEdgeData *data, size_t count)
{
    TW_TRY(tw_graph_has(graph, from, count));
    TW_TRY(tw_graph_has(graph, to, count));
    for (size_t i = 0; i < count; i++)
        TW_TRY(add_dependency(from[i], to[i], data ? &data[i] : NULL));
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphAddDependencies, CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count)
{
    return cuGraphAddDependencies_v2(graph, from, to, NULL, count);
}

TW_CALL(cuGraphRemoveDependencies_v2, CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
        const CUgraphEdgeData *data, size_t count)
{
    TW_TRY(tw_graph_has(graph, from, count));
    TW_TRY(tw_graph_has(graph, to, count));
    if (count && graph->has_memory)
        return CUDA_ERROR_NOT_SUPPORTED;
    for (size_t i = 0; i < count; i++) {
        tw_dependency *edge = find_dependency(from[i], to[i]);
        TW_REQUIRE(edge && !memcmp(&edge->data, data ? &data[i] : &(CUgraphEdgeData){0}, sizeof *data));
        remove_dependency(edge);
    }
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphRemoveDependencies, CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
        size_t count)
{
    return cuGraphRemoveDependencies_v2(graph, from, to, NULL, count);
}
