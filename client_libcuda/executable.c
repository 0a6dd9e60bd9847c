#include "client_libcuda/executable.h"

#include "client_libcuda/context.h"
#include "client_libcuda/plan.h"

struct CUgraphExec_st {
    tw_handle handle;
    CUcontext context;
    uint64_t context_serial;
    unsigned long long flags;
    pthread_mutex_t lock; // for all below
    CUgraph graph;
    tw_plan plan;
    bool is_planned;
    uint64_t unloads; // of the context, when it was planned
    // Of its last launch.
    tw_ticket end;
    uint64_t stream_serial;
};

static CUresult enter(CUgraphExec executable, CUcontext *entered)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(tw_handle_is(executable, TW_EXECUTABLE));
    TW_TRY(tw_enter(executable->context, entered));
    return (*entered)->serial == executable->context_serial ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

// Enters its context, and locks it until the end of the block.
#define ENTER(context, executable)       \
    CUcontext context TW_ENTERED = NULL; \
    TW_TRY(enter(executable, &context)); \
    TW_LOCK(&(executable)->lock)

static bool has_context(CUgraphNode node, const void *data)
{
    (void)data;
    return node->action.context;
}

// That of its first node that has one, or NULL.
static CUcontext context_of(CUgraph graph)
{
    CUgraphNode node = tw_graph_search(graph, has_context, NULL);
    return node ? node->action.context : NULL;
}

// Whether the graph's addresses belong to a parent, or to an instance other than `own`.
static bool is_taken(CUgraph graph, CUgraph own)
{
    CUgraph instance = graph->instance;
    return graph->is_child ? tw_graph_owns_addresses(graph)
                           : instance != own && tw_handle_is(instance, TW_GRAPH) && instance->source == graph;
}

static void note_instance(CUgraph graph, CUgraph instance)
{
    if (!tw_graph_owns_addresses(graph))
        return;
    graph->instance = instance;
    instance->source = graph;
}

// A change is planned when it is next needed, so that many changes cost one recording.
static CUresult plan(CUgraphExec executable)
{
    // A recording names kernels by ids, which an unloaded module gives up.
    uint64_t unloads = executable->context->unloads;
    if (executable->is_planned && executable->unloads == unloads)
        return CUDA_SUCCESS;
    executable->is_planned = false;
    executable->unloads = unloads;
    tw_plan_free(&executable->plan, executable->context);
    TW_TRY(tw_plan_make(&executable->plan, executable->graph, executable->context));
    executable->is_planned = true;
    return CUDA_SUCCESS;
}

static CUresult free_graph(CUcontext context, void *graph, CUresult status)
{
    (void)context;
    (void)status;
    tw_graph_free(*(CUgraph *)graph);
    return CUDA_SUCCESS;
}

static bool has_inner_holdings(CUgraphNode node, const void *data)
{
    (void)data;
    size_t count;
    CUgraph const *inner = tw_action_graphs(&node->action, &count);
    while (count && !inner[count - 1]->holdings)
        count--;
    return count;
}

// Its user objects must outlive the launches that are under way.
static void retire(CUgraph graph, CUcontext context)
{
    graph->source = NULL;
    if (!context || !(graph->holdings || tw_graph_search(graph, has_inner_holdings, NULL)) ||
        tw_backlog_defer(context, free_graph, &graph, sizeof(CUgraph)))
        tw_graph_free(graph);
}

TW_CALL(cuGraphExecDestroy, CUgraphExec executable)
{
    TW_TRY(tw_ready());
    TW_REQUIRE(tw_handle_is(executable, TW_EXECUTABLE));
    CUcontext entered TW_ENTERED = NULL;
    CUcontext context = enter(executable, &entered) ? NULL : entered;
    tw_plan_free(&executable->plan, context);
    if (executable->graph)
        retire(executable->graph, context);
    tw_handle_free(executable);
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphInstantiateWithFlags, CUgraphExec *result, CUgraph graph, unsigned long long flags)
{
    TW_TRY(tw_graph_check(graph));
    TW_ENTER(context, context_of(graph));
    TW_REQUIRE(result && flags < 2 * CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY &&
               !(flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD));
    if (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)
        return tw_unsupported("launching a graph from a kernel");
    if (is_taken(graph, NULL))
        return tw_unsupported("a second instance of a graph with memory or conditional nodes");
    CUgraphExec made = tw_handle_new(TW_EXECUTABLE, sizeof *made, NULL);
    if (!made)
        return CUDA_ERROR_OUT_OF_MEMORY;
    made->context = context;
    made->context_serial = context->serial;
    made->flags = flags;
    pthread_mutex_init(&made->lock, NULL);
    CUresult failure = tw_graph_clone(graph, &made->graph);
    failure = failure ? failure : plan(made);
    if (failure) {
        (void)cuGraphExecDestroy(made);
        return failure;
    }
    note_instance(graph, made->graph);
    *result = made;
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphInstantiate_v2, CUgraphExec *result, CUgraph graph, CUgraphNode *culprit, char *log,
        size_t size)
{
    if (culprit)
        *culprit = NULL;
    if (log && size)
        *log = '\0';
    return cuGraphInstantiateWithFlags(result, graph, 0);
}
TW_ALIAS(cuGraphInstantiate, cuGraphInstantiate_v2);

TW_CALL(cuGraphExecGetFlags, CUgraphExec executable, cuuint64_t *flags)
{
    ENTER(context, executable);
    TW_REQUIRE(flags);
    *flags = executable->flags;
    return CUDA_SUCCESS;
}

CUresult tw_executable_upload(CUgraphExec executable, CUstream stream)
{
    TW_ENTER_STREAM(stream_context, stream);
    ENTER(context, executable);
    return plan(executable);
}

// As in CUDA, what a launch allocated must be freed before the next one.
static CUresult check_memory(CUgraphExec executable)
{
    const tw_plan *steps = &executable->plan;
    for (size_t i = 0; i < steps->count; i++) {
        const tw_action *action = steps->steps[i].action;
        TW_REQUIRE(!action || action->is.type != CU_GRAPH_NODE_TYPE_MEM_ALLOC || !action->loan->in_use ||
                   executable->flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    }
    return CUDA_SUCCESS;
}

static CUresult run_step(const tw_plan_step *step, CUstream given, CUstream stream)
{
    if (step->span)
        return tw_plan_branch(step, stream);
    if (step->recording)
        return tw_replay(stream, step->recording);
    if (step->action->loan)
        tw_loan_use(step->action->loan, step->action->is.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    return tw_action_run(step->action, given);
}

static CUresult launch(CUgraphExec executable, CUstream given, CUstream stream)
{
    CUcontext context = executable->context;
    TW_TRY(plan(executable));
    TW_TRY(check_memory(executable));
    if (executable->stream_serial != stream->serial)
        TW_TRY(tw_stream_follow(stream, executable->end));
    executable->stream_serial = stream->serial;
    for (size_t i = 0; i < executable->plan.count; i += TW_MAX(executable->plan.steps[i].span, 1))
        TW_TRY(run_step(&executable->plan.steps[i], given, stream));
    return tw_work_end(context, stream, &executable->end);
}

static CUresult launch_between(CUgraphExec executable, CUstream own, CUstream foreign)
{
    TW_TRY(tw_stream_join(own, foreign));
    TW_TRY(launch(executable, own, own));
    return tw_stream_join(foreign, own);
}

static CUresult launch_anywhere(CUgraphExec executable, CUstream given, CUstream stream)
{
    ENTER(context, executable);
    TW_TRY(tw_capture_refuse(stream));
    if (context == stream->handle.context)
        return launch(executable, given, stream);
    CUstream own = tw_stream_borrow(context);
    if (!own)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = launch_between(executable, own, stream);
    tw_handle_free(own);
    return result;
}

CUresult tw_executable_launch(CUgraphExec executable, CUstream stream)
{
    CUstream given = stream;
    TW_ENTER_STREAM(context, stream);
    TW_TRY(launch_anywhere(executable, given, stream));
    return tw_driver.launch_blocking ? tw_stream_finish(stream) : CUDA_SUCCESS;
}

static CUresult replace(CUgraphExec executable, CUgraph *old, CUgraph fresh,
                        CUgraphExecUpdateResultInfo *info)
{
    TW_TRY(tw_graph_check(fresh));
    if (is_taken(fresh, *old))
        return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    CUgraph clone;
    TW_TRY(tw_graph_clone(fresh, &clone));
    CUresult result = tw_graph_match(clone, *old, info);
    if (result) {
        tw_graph_free(clone);
        return result;
    }
    info->result = CU_GRAPH_EXEC_UPDATE_SUCCESS;
    retire(*old, executable->context);
    note_instance(fresh, clone);
    *old = clone;
    executable->is_planned = false;
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphExecUpdate_v2, CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *info)
{
    TW_REQUIRE(info);
    *info = (CUgraphExecUpdateResultInfo){.result = CU_GRAPH_EXEC_UPDATE_ERROR};
    ENTER(context, executable);
    return replace(executable, &executable->graph, graph, info);
}

TW_CALL(cuGraphExecUpdate, CUgraphExec executable, CUgraph graph, CUgraphNode *culprit,
        CUgraphExecUpdateResult *outcome)
{
    CUgraphExecUpdateResultInfo info;
    CUresult result = cuGraphExecUpdate_v2(executable, graph, &info);
    if (culprit)
        *culprit = info.errorNode;
    if (outcome)
        *outcome = info.result;
    return result;
}

CUresult tw_executable_change(CUgraphExec executable, CUgraphNode original, const CUgraphNodeParams *given)
{
    ENTER(context, executable);
    CUgraphNode node;
    TW_TRY(tw_graph_find(executable->graph, original, &node));
    TW_REQUIRE(given && given->type == node->action.is.type);
    if (given->type == CU_GRAPH_NODE_TYPE_GRAPH) {
        CUgraphExecUpdateResultInfo info;
        CUresult result = replace(executable, &node->action.is.graph.graph, given->graph.graph, &info);
        return result == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE ? CUDA_ERROR_INVALID_VALUE : result;
    }
    TW_TRY(tw_action_change(&node->action, given));
    executable->is_planned = false;
    return CUDA_SUCCESS;
}

static CUresult find_switchable(CUgraphExec executable, CUgraphNode original, CUgraphNode *node)
{
    TW_TRY(tw_graph_find(executable->graph, original, node));
    return (*node)->action.is.type <= CU_GRAPH_NODE_TYPE_MEMSET ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

TW_CALL(cuGraphNodeSetEnabled, CUgraphExec executable, CUgraphNode original, unsigned enabled)
{
    ENTER(context, executable);
    CUgraphNode node;
    TW_TRY(find_switchable(executable, original, &node));
    executable->is_planned &= node->is_disabled == !enabled;
    node->is_disabled = !enabled;
    return CUDA_SUCCESS;
}

TW_CALL(cuGraphNodeGetEnabled, CUgraphExec executable, CUgraphNode original, unsigned *enabled)
{
    ENTER(context, executable);
    CUgraphNode node;
    TW_TRY(find_switchable(executable, original, &node));
    TW_REQUIRE(enabled);
    *enabled = !node->is_disabled;
    return CUDA_SUCCESS;
}
