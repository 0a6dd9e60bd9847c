#include "client_libcuda/plan.h"

#include <stdlib.h>

#include "client_libcuda/context.h"
#include "client_libcuda/transfer.h"
#include "client_libcuda/value.h"

enum {
    LANES = 32
};

// A launch runs in one stream, so a node that blocks is put off while any other can go first.
typedef enum patience {
    NONE,
    HOST_FUNCTION,
    WAIT,
    PATIENCES
} patience;

typedef struct planner {
    tw_plan *plan;
    CUstream recorder;
    CUgraph graph;
    const struct planner *outer; // of the graph around this one, or NULL
    bool is_in_body;
} planner;

static CUresult add_step(tw_plan *plan, tw_plan_step step)
{
    if (plan->count == plan->room) {
        size_t room = 2 * plan->room + 1;
        tw_plan_step *more = realloc(plan->steps, room * sizeof *more);
        if (!more)
            return CUDA_ERROR_OUT_OF_MEMORY;
        *plan = (tw_plan){more, plan->count, room};
    }
    plan->steps[plan->count++] = step;
    return CUDA_SUCCESS;
}

CUresult tw_record(CUstream recorder, Tw__Command *command, const void *bulk, size_t size)
{
    CUcontext context = recorder->handle.context;
    tw_plan *plan = recorder->plan;
    // Allocating and freeing are only bookkeeping, so a recording goes on across them.
    size_t last = plan->count;
    while (last && plan->steps[last - 1].action && plan->steps[last - 1].action->loan)
        last--;
    tw_handle *recording = last ? plan->steps[last - 1].recording : NULL;
    if (!recording) {
        recording = tw_handle_new(TW_RECORDING, sizeof *recording, context);
        if (!recording || add_step(plan, (tw_plan_step){.recording = recording}))
            return CUDA_ERROR_OUT_OF_MEMORY;
    } else if (last < plan->count) {
        // Moving it behind them keeps that search short.
        for (size_t i = last; i < plan->count; i++)
            plan->steps[i - 1] = plan->steps[i];
        plan->steps[plan->count - 1] = (tw_plan_step){.recording = recording};
    }
    command->recording = recording->id + 1;
    return tw_link_send(&context->link, command, bulk, size, NULL);
}

CUresult tw_replay(CUstream stream, const tw_handle *recording)
{
    return tw_submit(stream, &(Tw__Command)TW_COMMAND(REPLAY, .replay = recording->id), NULL, 0, NULL);
}

static CUresult record_order(const planner *p)
{
    p->recorder->number = 0;
    return tw_submit(p->recorder, &(Tw__Command)TW_COMMAND(ORDER, .order = 0), NULL, 0, NULL);
}

static bool is_device_work(CUgraphNode node)
{
    return node->action.is.type <= CU_GRAPH_NODE_TYPE_MEMSET && !node->is_disabled;
}

// Nodes that are independent get a stream each, so that the device may overlap them. Those that were
// recorded become NULL.
static CUresult record_round(const planner *p, CUgraphNode *nodes, size_t count)
{
    size_t width = 0;
    for (size_t i = 0; i < count; i++)
        width += is_device_work(nodes[i]);
    if (width > 1)
        TW_TRY(record_order(p));
    for (size_t i = 0; i < count; i++) {
        if (!is_device_work(nodes[i]))
            continue;
        CUcontext context = nodes[i]->action.context;
        if (context && context != p->recorder->handle.context)
            return tw_unsupported("a graph with work in several contexts");
        p->recorder->number = width > 1 ? (uint32_t)(i % LANES) + 1 : 0;
        CUresult result = tw_action_run(&nodes[i]->action, p->recorder);
        if (result == CUDA_ERROR_NOT_READY)
            continue;
        TW_TRY(result);
        nodes[i] = NULL;
    }
    return width > 1 ? record_order(p) : CUDA_SUCCESS;
}

static CUresult plan_graph(const planner *outer, CUgraph graph);

static bool knows_handle(const planner *p, CUgraphConditionalHandle handle)
{
    for (size_t i = 0; i < p->graph->condition_count; i++) {
        if (p->graph->conditions[i].loan->pointer == handle)
            return true;
    }
    return p->outer && knows_handle(p->outer, handle);
}

// Each body is a test that skips it, its steps, and a jump to the end or back to the test.
static CUresult plan_body(const planner *p, const CUDA_CONDITIONAL_NODE_PARAMS *is, unsigned index)
{
    tw_plan *plan = p->plan;
    bool wants_nonzero = is->type != CU_GRAPH_COND_TYPE_SWITCH && !index;
    size_t test = plan->count;
    TW_TRY(
        add_step(plan, (tw_plan_step){.jump = {is->handle, is->type == CU_GRAPH_COND_TYPE_SWITCH ? index : 0,
                                               wants_nonzero, 0}}));
    TW_TRY(plan_graph(p, is->phGraph_out[index]));
    ptrdiff_t back = (ptrdiff_t)test - (ptrdiff_t)plan->count;
    TW_TRY(add_step(plan, (tw_plan_step){.jump.distance = is->type == CU_GRAPH_COND_TYPE_WHILE ? back : 0}));
    plan->steps[test].jump.distance = (ptrdiff_t)(plan->count - test);
    return CUDA_SUCCESS;
}

static CUresult plan_conditional(const planner *p, const CUDA_CONDITIONAL_NODE_PARAMS *is)
{
    TW_REQUIRE(knows_handle(p, is->handle));
    tw_plan *plan = p->plan;
    size_t first = plan->count;
    for (unsigned i = 0; i < is->size; i++)
        TW_TRY(plan_body(p, is, i));
    for (size_t test = first; is->type != CU_GRAPH_COND_TYPE_WHILE && test < plan->count;) {
        test += (size_t)plan->steps[test].jump.distance;
        plan->steps[test - 1].jump.distance = (ptrdiff_t)(plan->count - (test - 1));
    }
    plan->steps[first].span = plan->count - first;
    return CUDA_SUCCESS;
}

// For what could not be recorded.
static CUresult plan_action(const planner *p, const tw_action *action)
{
    switch (action->is.type) {
    case CU_GRAPH_NODE_TYPE_EMPTY:
        return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return plan_graph(p, action->is.graph.graph);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
        return plan_conditional(p, &action->is.conditional);
    default:
        // Memory ends with its context, which may have been reset.
        TW_REQUIRE(!action->loan || action->loan->context);
        if (!p->is_in_body)
            return add_step(p->plan, (tw_plan_step){.action = action});
        TW_REQUIRE(action->is.type == CU_GRAPH_NODE_TYPE_MEMCPY);
        return tw_unsupported("a copy that needs the host within a conditional node");
    }
}

static int priority_of(CUgraphNode node)
{
    return tw_action_attribute(&node->action, CU_LAUNCH_ATTRIBUTE_PRIORITY).priority;
}

static int compare_urgency(const void *left, const void *right)
{
    CUgraphNode a = *(const CUgraphNode *)left, b = *(const CUgraphNode *)right;
    int x = priority_of(a), y = priority_of(b);
    return x != y ? (x > y) - (x < y) : (a->index > b->index) - (a->index < b->index);
}

static CUresult plan_round(const planner *p, CUgraphNode *nodes, size_t count)
{
    qsort(nodes, count, sizeof(CUgraphNode), compare_urgency);
    TW_TRY(record_round(p, nodes, count));
    for (size_t i = 0; i < count; i++) {
        if (nodes[i] && !nodes[i]->is_disabled)
            TW_TRY(plan_action(p, &nodes[i]->action));
    }
    return CUDA_SUCCESS;
}

static patience patience_of(const CUgraphNodeParams *is)
{
    if (is->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP)
        return tw_operations_wait(is->memOp.paramArray, is->memOp.count) ? WAIT : NONE;
    return is->type == CU_GRAPH_NODE_TYPE_WAIT_EVENT ? WAIT
           : is->type == CU_GRAPH_NODE_TYPE_HOST     ? HOST_FUNCTION
                                                     : NONE;
}

// The nodes whose dependencies are all planned, in a queue for each patience.
typedef struct sorter {
    size_t *waiting; // for each node, how many dependencies are not
    CUgraphNode *queues[PATIENCES];
    size_t starts[PATIENCES], ends[PATIENCES];
} sorter;

static void enqueue(sorter *s, CUgraphNode node)
{
    patience queue = patience_of(&node->action.is);
    s->queues[queue][s->ends[queue]++] = node;
}

static CUresult plan_in_order(const planner *p, sorter *s)
{
    tw_each_node (node, p->graph) {
        if (!(s->waiting[node->index] = node->before.count))
            enqueue(s, node);
    }
    for (size_t planned = 0; planned < p->graph->node_count;) {
        patience queue = NONE;
        while (queue < PATIENCES && s->starts[queue] == s->ends[queue])
            queue++;
        // What is left is a cycle.
        TW_REQUIRE(queue < PATIENCES);
        CUgraphNode *round = s->queues[queue] + s->starts[queue];
        size_t count = queue == NONE ? s->ends[queue] - s->starts[queue] : 1;
        s->starts[queue] += count;
        planned += count;
        for (size_t i = 0; i < count; i++) {
            tw_each_dependency (edge, round[i], after) {
                if (!--s->waiting[edge->to->index])
                    enqueue(s, edge->to);
            }
        }
        TW_TRY(plan_round(p, round, count));
    }
    return CUDA_SUCCESS;
}

// Gives the conditional handles of the graph, and of those within it, their first values.
static CUresult record_conditions(CUstream recorder, CUgraph graph)
{
    for (size_t i = 0; i < graph->condition_count; i++) {
        const tw_condition *condition = &graph->conditions[i];
        TW_REQUIRE(condition->loan->context == recorder->handle.context);
        TW_TRY(tw_fill(
            (Tw__Fill)TW_MESSAGE(fill, condition->loan->pointer, 0, 1, 1, condition->value, sizeof(uint32_t)),
            recorder, 0));
    }
    tw_each_node (node, graph) {
        size_t count;
        CUgraph const *inner = tw_action_graphs(&node->action, &count);
        for (size_t i = 0; i < count; i++)
            TW_TRY(record_conditions(recorder, inner[i]));
    }
    return CUDA_SUCCESS;
}

static CUresult plan_graph(const planner *outer, CUgraph graph)
{
    const planner *p =
        &(planner){outer->plan, outer->recorder, graph, outer, outer->is_in_body || graph->is_body};
    size_t room = graph->node_count + 1;
    CUgraphNode *space = calloc(PATIENCES * room, sizeof(CUgraphNode));
    sorter s = {.waiting = calloc(room, sizeof(size_t))};
    for (size_t i = 0; space && i < PATIENCES; i++)
        s.queues[i] = space + i * room;
    CUresult result = space && s.waiting ? plan_in_order(p, &s) : CUDA_ERROR_OUT_OF_MEMORY;
    free(space);
    free(s.waiting);
    return result;
}

CUresult tw_plan_make(tw_plan *plan, CUgraph graph, CUcontext context)
{
    CUstream recorder = tw_stream_borrow(context);
    if (!recorder)
        return CUDA_ERROR_OUT_OF_MEMORY;
    recorder->plan = plan;
    CUresult result = record_conditions(recorder, graph);
    result =
        result ? result : plan_graph(&(planner){.plan = plan, .recorder = recorder, .graph = graph}, graph);
    tw_handle_free(recorder);
    return result;
}

// The worker never waits for a value, so it is a thread of ours that reads each condition.
static CUresult follow_jumps(CUcontext context, void *data, CUresult status)
{
    TW_TRY(status);
    const tw_plan_step *step = data, *end = step + step->span;
    uint64_t known = 0; // the word that `value` holds
    for (uint32_t value = 0; step < end;) {
        const tw_jump *jump = &step->jump;
        if (step->recording) {
            TW_TRY(tw_replay(&context->side_stream, step++->recording));
            known = 0;
            continue;
        }
        // Reading at each turn of a loop also notices when the context ends.
        if (jump->word && jump->word != known)
            TW_TRY(tw_read_now(&value, jump->word, sizeof value));
        known = jump->word;
        step += !jump->word || (value == jump->value) == jump->on_equal ? jump->distance : 1;
    }
    return tw_stream_finish(&context->side_stream);
}

CUresult tw_plan_branch(const tw_plan_step *first, CUstream stream)
{
    return tw_submit_task(stream, follow_jumps, first, first->span * sizeof *first);
}

static CUresult forget(CUcontext context, void *data, CUresult status)
{
    tw_handle *recording = *(tw_handle **)data;
    if (!status && !tw_link_send(&context->link, &(Tw__Command)TW_COMMAND(FORGET, .forget = recording->id),
                                 NULL, 0, NULL))
        tw_handle_free(recording);
    return CUDA_SUCCESS;
}

void tw_plan_free(tw_plan *plan, CUcontext context)
{
    for (size_t i = 0; context && i < plan->count; i++) {
        tw_handle **recording = &plan->steps[i].recording;
        // A replay that is still held needs it. If this fails, it stays until the context ends.
        if (*recording && tw_backlog_holds(context, NULL))
            (void)tw_backlog_defer(context, forget, recording, sizeof(tw_handle *));
        else if (*recording)
            (void)forget(context, recording, CUDA_SUCCESS);
    }
    free(plan->steps);
    *plan = (tw_plan){0};
}
