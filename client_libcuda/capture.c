#include "client_libcuda/capture.h"

#include <stdlib.h>

#include "client_libcuda/context.h"
#include "client_libcuda/graph.h"

// Nodes, each with the data of the edge that will leave it. All zeros is empty.
typedef struct node_set {
    CUgraphNode *at;
    CUgraphEdgeData *data;
    size_t count, room;
} node_set;

// The nodes that a stream's next node will follow, or that an event stands for.
typedef struct tw_frontier {
    node_set nodes;
    bool is_of_stream;
    struct tw_frontier *next;
} frontier;

typedef struct capture {
    uint64_t id, origin; // the serial of the stream that began it
    CUcontext context;
    CUgraph graph;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool owns_graph, has_blocking_stream, is_spoiled;
    frontier *frontiers;
    LIST_ENTRY(capture) link;
} capture;

_Atomic unsigned tw_capture_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, capture) captures;
static _Thread_local CUstreamCaptureMode thread_mode;

static capture *capture_of(const tw_captured *place)
{
    for (capture *each = LIST_FIRST(&captures); each; each = LIST_NEXT(each, link)) {
        if (each->id == place->id)
            return each;
    }
    return NULL;
}

static CUresult spoil(capture *victim, CUresult result)
{
    victim->is_spoiled |= result != CUDA_SUCCESS;
    return result;
}

static CUresult join(capture *joined, tw_captured *place, bool is_of_stream)
{
    if (place->id == joined->id)
        return CUDA_SUCCESS;
    frontier *added = malloc(sizeof *added);
    if (!added)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *added = (frontier){.is_of_stream = is_of_stream, .next = joined->frontiers};
    place->frontier = joined->frontiers = added;
    place->id = joined->id;
    return CUDA_SUCCESS;
}

static CUresult add_stream(capture *joined, CUstream stream)
{
    joined->has_blocking_stream |= tw_is_blocking(stream);
    return join(joined, &stream->captured, true);
}

static CUresult append(node_set *nodes, CUgraphNode node, const CUgraphEdgeData *data)
{
    if (nodes->count == nodes->room) {
        size_t room = 2 * nodes->room + 2;
        CUgraphNode *at = realloc(nodes->at, room * sizeof(CUgraphNode));
        nodes->at = at ? at : nodes->at;
        CUgraphEdgeData *more = at ? realloc(nodes->data, room * sizeof *more) : NULL;
        if (!more)
            return CUDA_ERROR_OUT_OF_MEMORY;
        nodes->data = more;
        nodes->room = room;
    }
    nodes->data[nodes->count] = data ? *data : (CUgraphEdgeData){0};
    nodes->at[nodes->count++] = node;
    return CUDA_SUCCESS;
}

static CUresult extend(frontier *grown, const CUgraphNode *nodes, const CUgraphEdgeData *data, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t place = 0;
        while (place < grown->nodes.count && grown->nodes.at[place] != nodes[i])
            place++;
        if (place == grown->nodes.count)
            TW_TRY(append(&grown->nodes, nodes[i], data ? &data[i] : NULL));
    }
    return CUDA_SUCCESS;
}

static void free_set(node_set *nodes)
{
    free(nodes->at);
    free(nodes->data);
}

static void end(capture *ended, bool keeps_graph)
{
    for (frontier *each; (each = ended->frontiers); free(each)) {
        ended->frontiers = each->next;
        free_set(&each->nodes);
    }
    ended->graph->is_in_capture = false;
    if ((ended->owns_graph && !keeps_graph) || ended->graph->is_orphaned)
        tw_graph_free(ended->graph);
    LIST_REMOVE(ended, link);
    tw_capture_count--;
    free(ended);
}

bool tw_is_in_capture(CUstream stream)
{
    CUcontext context TW_ENTERED = NULL;
    if (tw_enter_stream(&stream, &context) || !stream->captured.id)
        return false;
    TW_LOCK(&lock);
    return capture_of(&stream->captured);
}

CUresult tw_capture_begin(CUstream stream, CUgraph graph, const CUgraphNode *before,
                          const CUgraphEdgeData *data, size_t count, CUstreamCaptureMode mode)
{
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    if (tw_is_legacy(stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    TW_TRY(graph ? tw_graph_has(graph, before, count) : CUDA_SUCCESS);
    TW_LOCK(&lock);
    if (capture_of(&stream->captured) || (graph && graph->is_in_capture))
        return CUDA_ERROR_ILLEGAL_STATE;
    capture *begun = malloc(sizeof *begun);
    bool owns_graph = !graph;
    if (!begun || (owns_graph && cuGraphCreate(&graph, 0))) {
        free(begun);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *begun = (capture){.id = tw_unique_number(),
                       .origin = stream->serial,
                       .context = context,
                       .graph = graph,
                       .mode = mode,
                       .thread = pthread_self(),
                       .owns_graph = owns_graph};
    graph->is_in_capture = true;
    LIST_INSERT_HEAD(&captures, begun, link);
    tw_capture_count++;
    CUresult result = add_stream(begun, stream);
    result = result ? result : extend(stream->captured.frontier, before, data, count);
    if (result)
        end(begun, false);
    return result;
}

// Whether the last work of every stream comes before the origin's frontier, or in it.
static CUresult check_joined(const capture *ending, const frontier *origin)
{
    size_t room = ending->graph->node_count + 1, count = 0;
    bool *is_joined = calloc(room, sizeof *is_joined);
    CUgraphNode *stack = calloc(room, sizeof(CUgraphNode));
    CUresult result = is_joined && stack ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    tw_graph_renumber(ending->graph);
    for (; !result && count < origin->nodes.count; count++) {
        stack[count] = origin->nodes.at[count];
        is_joined[stack[count]->index] = true;
    }
    while (count) {
        CUgraphNode node = stack[--count];
        tw_each_dependency (edge, node, before) {
            if (!is_joined[edge->from->index])
                stack[count++] = edge->from;
            is_joined[edge->from->index] = true;
        }
    }
    for (const frontier *each = ending->frontiers; !result && each; each = each->next) {
        for (size_t i = 0; each->is_of_stream && i < each->nodes.count; i++)
            result = is_joined[each->nodes.at[i]->index] ? result : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    }
    free(is_joined);
    free(stack);
    return result;
}

CUresult tw_capture_end(CUstream stream, CUgraph *graph)
{
    TW_ENTER_STREAM(context, stream);
    TW_LOCK(&lock);
    capture *ending = capture_of(&stream->captured);
    if (graph)
        *graph = NULL;
    if (!ending)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (ending->origin != stream->serial)
        return spoil(ending, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    CUresult result =
        ending->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !pthread_equal(ending->thread, pthread_self())
            ? CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD
        : ending->is_spoiled || ending->graph->is_orphaned ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                                                           : check_joined(ending, stream->captured.frontier);
    if (graph && !result)
        *graph = ending->graph;
    end(ending, graph && !result);
    return result;
}

// The legacy stream would have to wait for a blocking stream whose work does not run.
static CUresult check_legacy(CUstream stream, bool spoils)
{
    CUresult result = CUDA_SUCCESS;
    for (capture *each = LIST_FIRST(&captures); each; each = LIST_NEXT(each, link)) {
        if (tw_is_legacy(stream) && each->context == stream->handle.context && each->has_blocking_stream) {
            each->is_spoiled |= spoils;
            result = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        }
    }
    return result;
}

CUresult tw_capture_info(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                         const CUgraphNode **before, const CUgraphEdgeData **data, size_t *count)
{
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(status && (before || !data));
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!tw_capture_count)
        return CUDA_SUCCESS;
    TW_LOCK(&lock);
    const capture *found = capture_of(&stream->captured);
    if (!found)
        return check_legacy(stream, false);
    const node_set *nodes = &stream->captured.frontier->nodes;
    *status = found->is_spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id)
        *id = found->id;
    if (graph)
        *graph = found->graph;
    if (before)
        *before = nodes->at;
    if (data)
        *data = nodes->data;
    if (count)
        *count = nodes->count;
    for (size_t i = 0; before && !data && i < nodes->count; i++) {
        if (!tw_is_plain_edge(&nodes->data[i]))
            return CUDA_ERROR_LOSSY_QUERY;
    }
    return CUDA_SUCCESS;
}

static CUresult find_sound(const tw_captured *place, capture **found)
{
    if (!(*found = capture_of(place)))
        return CUDA_ERROR_ILLEGAL_STATE;
    return (*found)->is_spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult tw_capture_follow(CUstream stream, const CUgraphNode *before, const CUgraphEdgeData *data,
                           size_t count, unsigned flags)
{
    TW_ENTER_STREAM(context, stream);
    TW_REQUIRE(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    TW_LOCK(&lock);
    capture *found;
    TW_TRY(find_sound(&stream->captured, &found));
    TW_TRY(tw_graph_has(found->graph, before, count));
    // The nodes may be the very array that tw_capture_info gave, so that must not move or change meanwhile.
    frontier *old = stream->captured.frontier, fresh = {0};
    CUresult result = extend(&fresh, old->nodes.at, old->nodes.data, flags ? 0 : old->nodes.count);
    result = result ? result : extend(&fresh, before, data, count);
    free_set(&old->nodes);
    old->nodes = fresh.nodes;
    return spoil(found, result);
}

static CUresult keep_attributes(tw_action *action, const CUlaunchAttribute *attributes, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (tw_attribute_suits(attributes[i].id, TW_OF_NODE))
            TW_TRY(tw_action_set_attribute(action, &attributes[i]));
    }
    return CUDA_SUCCESS;
}

// A kernel has its stream's attributes, except where it has its own.
static CUresult make_action(tw_action *action, const CUgraphNodeParams *given, const CUlaunchConfig *config,
                            CUstream stream)
{
    TW_TRY(tw_action_make(action, given, stream->handle.context));
    if (!config)
        return CUDA_SUCCESS;
    TW_TRY(tw_attributes_check(config));
    const CUlaunchAttribute priority = {CU_LAUNCH_ATTRIBUTE_PRIORITY, {.priority = stream->priority}};
    TW_TRY(priority.value.priority ? tw_action_set_attribute(action, &priority) : CUDA_SUCCESS);
    TW_TRY(keep_attributes(action, stream->hints, TW_STREAM_HINTS));
    return keep_attributes(action, config->attrs, config->numAttrs);
}

CUresult tw_capture_node(CUstream stream, CUgraphNodeParams *given, const CUlaunchConfig *config)
{
    TW_ENTER_STREAM(context, stream);
    tw_action action;
    CUresult made = make_action(&action, given, config, stream);
    TW_LOCK(&lock);
    capture *found;
    CUresult result = find_sound(&stream->captured, &found);
    if (result || made)
        tw_action_free(&action);
    TW_TRY(result);
    node_set *before = &stream->captured.frontier->nodes;
    CUgraphNode node = NULL;
    if (!made)
        made = tw_graph_add(found->graph, &action, before->at, before->data, before->count, &node);
    // On CUDA a capture survives a refused free.
    TW_TRY(given->type == CU_GRAPH_NODE_TYPE_MEM_FREE ? made : spoil(found, made));
    *given = action.is;
    before->count = 0;
    return spoil(found, append(before, node, NULL));
}

CUresult tw_capture_record(CUevent event, CUstream stream, bool *handled)
{
    TW_LOCK(&lock);
    capture *found;
    CUresult result = find_sound(&stream->captured, &found);
    if (!(*handled = found)) {
        event->captured.id = 0;
        return check_legacy(stream, true);
    }
    TW_TRY(result);
    TW_TRY(spoil(found, join(found, &event->captured, false)));
    const node_set *nodes = &stream->captured.frontier->nodes;
    event->captured.frontier->nodes.count = 0;
    return spoil(found, extend(event->captured.frontier, nodes->at, nodes->data, nodes->count));
}

CUresult tw_capture_wait(CUstream stream, CUevent event, bool *handled)
{
    TW_LOCK(&lock);
    capture *own = capture_of(&stream->captured), *other = capture_of(&event->captured);
    *handled = own || other;
    if (!other)
        return own && event->recorded ? spoil(own, CUDA_ERROR_STREAM_CAPTURE_ISOLATION) : CUDA_SUCCESS;
    if (own && own != other)
        return spoil(own, spoil(other, CUDA_ERROR_STREAM_CAPTURE_MERGE));
    if (tw_is_legacy(stream))
        return spoil(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    TW_TRY(find_sound(&event->captured, &other));
    TW_TRY(spoil(other, add_stream(other, stream)));
    const node_set *nodes = &event->captured.frontier->nodes;
    return spoil(other, extend(stream->captured.frontier, nodes->at, nodes->data, nodes->count));
}

CUresult tw_capture_refuse(CUstream stream)
{
    if (!tw_capture_count)
        return CUDA_SUCCESS;
    TW_LOCK(&lock);
    capture *found = capture_of(&stream->captured);
    return found ? spoil(found, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) : check_legacy(stream, true);
}

CUresult tw_capture_refuse_event(CUevent event)
{
    if (!tw_capture_count)
        return CUDA_SUCCESS;
    TW_LOCK(&lock);
    capture *found = capture_of(&event->captured);
    return found ? spoil(found, CUDA_ERROR_CAPTURED_EVENT) : CUDA_SUCCESS;
}

CUresult tw_capture_refuse_context(CUcontext context)
{
    if (!tw_capture_count)
        return CUDA_SUCCESS;
    TW_LOCK(&lock);
    CUresult result = CUDA_SUCCESS;
    for (capture *each = LIST_FIRST(&captures); each; each = LIST_NEXT(each, link))
        result = each->context == context ? spoil(each, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) : result;
    return result;
}

CUresult tw_capture_refuse_unsafe(void)
{
    if (!tw_capture_count || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;
    TW_LOCK(&lock);
    CUresult result = CUDA_SUCCESS;
    for (capture *each = LIST_FIRST(&captures); each; each = LIST_NEXT(each, link)) {
        if (pthread_equal(each->thread, pthread_self())
                ? each->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                : each->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
            result = spoil(each, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    return result;
}

static void drop(CUcontext context, uint64_t origin)
{
    TW_LOCK(&lock);
    for (capture *each = LIST_FIRST(&captures), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->context == context || each->origin == origin)
            end(each, false);
    }
}

void tw_captures_drop(CUcontext context)
{
    drop(context, 0);
}

void tw_capture_abandon(CUstream stream)
{
    if (stream->captured.id)
        drop(NULL, stream->serial);
}

TW_CALL(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *mode)
{
    TW_REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode old = thread_mode;
    thread_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}
